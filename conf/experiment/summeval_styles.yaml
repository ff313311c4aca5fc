# @package _global_
# Prompt4LLM-Eval's table of prompt styles. Add model=PRESET, or several.
defaults:
  - override /task: summeval

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      task.style: human,model,base
