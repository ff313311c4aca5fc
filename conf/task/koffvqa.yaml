# @package _global_
defaults:
  - override /judge: gemma_2_9b

task:
  source: koffvqa
  temperature: 0
  max_tokens: 512
  download:
    # No revision or hash is known to pin. Each run records the hash of what it read.
    url: https://huggingface.co/datasets/maum-ai/KOFFVQA_Data/resolve/main/data/KOFFVQA.tsv
