# @package _global_
defaults:
  - override /model: smollm2_135m
  - override /judge: smollm2_135m

task:
  data: sample
  max_tokens: 64
limit: 12
note: |
  A model as small as SmolLM2-135M shows the workflow, not a result: it can neither explain
  Vietnamese nor judge it. Next (after `make demo`, first run `source .venv/bin/activate`):
    python run.py model=qwen3_1_7b limit=20 judge=none   # real answers on a laptop, with no key
    python run.py model=gpt_6_luna limit=50              # a real score; needs OPENAI_API_KEY
    python run.py model=qwen3_14b prompt=few_shot        # the whole benchmark; a GPU and that key
