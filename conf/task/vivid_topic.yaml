# @package _global_
defaults:
  - _vivid_data
  - override /prompt: few_shot

task:
  source: vivid_topic
  temperature: 0
  max_tokens: 64
