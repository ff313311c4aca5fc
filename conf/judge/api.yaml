# judge=api takes the keys of model=api, under judge.model.
defaults:
  - /model@model: api
