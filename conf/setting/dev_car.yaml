# @package _global_
defaults:
  - override /env: mountaincar

n_seeds: 10
