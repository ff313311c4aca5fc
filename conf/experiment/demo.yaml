# @package _global_
defaults:
  - override /model: smollm2_135m
  - override /judge: smollm2_135m

task:
  data: sample
  max_tokens: 64
limit: 12
note: SmolLM2-135M can neither explain Vietnamese nor judge it, so this score means nothing.
