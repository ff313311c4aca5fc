# @package _global_
# This task has no default judge, since its authors' judge is retired.
task:
  source: alpaca_eval
judge:
  aggregation: logprob
