# @package _global_
# One Slurm job for each run. docs/sweeps.md has the settings; hydra.launcher.* takes the rest, such as account.
defaults:
  - override /hydra/launcher: submitit_slurm

hardware:
  time_min: 240

hydra:
  mode: MULTIRUN
  launcher:
    name: vivid-exp-${now:%H-%M-%S}
    # Not a folder for each job: Slurm may start one before its folder exists, and it then fails without a log.
    submitit_folder: ${hydra.sweep.dir}/.submitit
    max_num_timeout: 20  # requeues after a time-out
    signal_delay_s: 30  # replies are stored as they come, so there is nothing to save first
    stderr_to_stdout: true
