# @package _global_
# The grid of VIVID's table of results: eight models, zero-shot and few-shot, judged by gpt-4.1.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: gpt_4o,gemini_2_5_flash,qwen3_14b,greenmind_14b,llama4_scout,sea_lion_8b,vistral_7b,vinallama_7b
      prompt: zero_shot,few_shot
