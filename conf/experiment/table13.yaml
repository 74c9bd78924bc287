# @package _global_
defaults:
  - /experiment/estimators/paper
  - override /env: mountaincar
  - override /function_class: linear
