# @package _global_
defaults:
  - override /env: lqr

n_seeds: 20
