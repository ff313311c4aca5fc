site_name: vivid-exp
site_description: Run language benchmarks that need a judge, and get numbers you can defend.
theme:
  name: readthedocs
  highlightjs: false
strict: true
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Your own benchmark: own_benchmark.md
      - Your own code, and notebooks: own_code.md
      - Conversations: conversations.md
      - Pairs against a baseline: pairs.md
      - Checklists and aspects: checklists.md
      - Metrics without a judge: text_metrics.md
      - Sweeps and clusters: sweeps.md
      - Costs and stopping early: cost.md
      - Choosing a judge: choosing_a_judge.md
      - From a draft to a paper: study.md
      - Reading a result: report.md
  - Reference:
      - Configuration: configuration.md
      - Models: models.md
      - Data and prompts: data.md
      - Judging: judging.md
      - Choices: choices.md
      - Results: results.md
      - Comparing runs: comparing.md
      - Intervals and tests: statistics.md
      - The reply store: resume.md
      - Speed: speed.md
      - vivid-eval: vivid_eval.md
  - Benchmarks:
      - VIVID: vivid.md
      - KOFFVQA: koffvqa.md
      - SwordsmanImp: swordsman_imp.md
      - Prompt4LLM-Eval: summeval.md
      - MT-Bench: mt_bench.md
      - AlpacaEval: alpaca_eval.md
      - SimpleQA: simpleqa.md
      - HealthBench: healthbench.md
      - lm-eval's tasks: lm_eval.md
