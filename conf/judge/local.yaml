# judge=local takes the keys of model=local, under judge.model.
defaults:
  - /model@model: local
