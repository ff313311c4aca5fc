# @package _global_
task:
  download:
    url: https://raw.githubusercontent.com/ReML-AI/VIVID/634320b8e5d2e470f55391fe8036378d951c7c21/dataset/VIVID_Dataset.csv
    git_blob: 9d114a4e99baa2cc87d56eea511c57912a8c6704
    fallback_url: https://raw.githubusercontent.com/ReML-AI/VIVID/main/dataset/VIVID_Dataset.csv
