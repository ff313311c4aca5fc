# @package _global_
task:
  source: summeval
  max_tokens: 256
  split: dev
  download:
    url: https://raw.githubusercontent.com/eval4nlp/SharedTask2023/c42352793850a8c08e76d384bc3563b7906cb1ab/data/summarization.zip
    sha256: 9fedf424342e62184d8938d1e6a3e418edde4c2002d001abbe19e5cafcd00811
