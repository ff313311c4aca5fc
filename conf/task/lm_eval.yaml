# @package _global_
# task=lm_eval task.name=NAME, with task.include_path=DIR for your own YAML files.
defaults:
  - override /prompt: own

task:
  source: lm_eval
