# VIVID's judge when the user names none: gpt-4.1 while it is served, and then its successor.
defaults:
  - gpt_4_1
  - /model@successor: gpt_6_luna
  - _self_

default: gpt-4.1
