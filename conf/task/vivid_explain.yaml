# @package _global_
defaults:
  - override /judge: gpt_4_1

task:
  name: vivid_explain
  temperature: 0.7
  max_tokens: 150
  download:
    url: https://raw.githubusercontent.com/ReML-AI/VIVID/634320b8e5d2e470f55391fe8036378d951c7c21/dataset/VIVID_Dataset.csv
    git_blob: 9d114a4e99baa2cc87d56eea511c57912a8c6704
    fallback_url: https://raw.githubusercontent.com/ReML-AI/VIVID/main/dataset/VIVID_Dataset.csv
  # null: the usual names, listed in docs/vivid.md
  columns:
    id: null
    phrase: null
    reference: null
    prediction: null
    theme: null
    trait: null
    trait_1: null
    trait_2: null
    trait_3: null
    trait_4: null
    trait_5: null
