# VIVID's judge. Any model preset can judge; a file here is needed only to add settings.
defaults:
  - /model@model: gpt_4_1
