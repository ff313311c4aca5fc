# @package _global_
# A tiny model names the tone of English idioms' meanings. Does the prompt's wording matter? Run this in a checkout.
defaults:
  - override /model: smollm2_135m
  - override /task: own
  - override /judge: none

task:
  source: data/demo/tone.yaml
note: |
  Next, `source .venv/bin/activate`, and follow docs/tutorial.md, or get a real score:
    python run.py model=gpt_6_luna limit=50         # needs OPENAI_API_KEY
    python run.py model=qwen3_14b prompt=few_shot   # the whole of VIVID; a GPU and that key

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      prompt.template: data/demo/question.j2,data/demo/instruction.j2
