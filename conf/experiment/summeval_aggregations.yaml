# @package _global_
# Prompt4LLM-Eval's table of aggregations, with the human prompt. Add model=PRESET, or several.
defaults:
  - override /task: summeval

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      task.aggregation: direct,logprob,sampling
