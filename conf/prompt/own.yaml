# For task=lm_eval: the number of examples that the task's YAML gives.
strategy: own
