# @package _global_
defaults:
  - swordsman_imp
  - override /judge: gpt_6_luna

task:
  source: swordsman_imp_explain
