# @package _global_
defaults:
  - /experiment/estimators/paper
  - override /env: toymc
