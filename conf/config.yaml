# Every setting and its default is in vivid_exp/config/settings.py; docs/configuration.md explains them.
defaults:
  - schema
  - _self_
  - model: null
  - prompt: zero_shot
  - judge: none
  - task: vivid_explain  # after prompt and judge, so that a task can bring its paper's
  - hardware: auto
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

tracking:
  uri: ${oc.env:MLFLOW_TRACKING_URI,'sqlite:///mlflow.db'}
  experiment: ${oc.env:MLFLOW_EXPERIMENT_NAME,null}

hydra:
  job:
    chdir: false
  # With microseconds, so that runs started together do not share a folder.
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
