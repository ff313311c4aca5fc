# @package _global_
# One Ray task for each run: on the cluster at RAY_ADDRESS, or else on this machine.
defaults:
  - override /hydra/launcher: ray

hydra:
  mode: MULTIRUN
  launcher:
    ray:
      init:
        include_dashboard: false
        log_to_driver: false  # jobs' lines would interleave; each has its run.log
