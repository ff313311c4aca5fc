# @package _global_
defaults:
  - _vivid_data
  - override /judge: gpt_4_1

task:
  source: vivid_explain
  temperature: 0.7
  max_tokens: 150
