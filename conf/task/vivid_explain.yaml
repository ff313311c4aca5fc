# @package _global_
defaults:
  - _vivid_data
  - override /judge: _gpt_4_1_or_successor

task:
  source: vivid_explain
  temperature: 0.7
  max_tokens: 150
