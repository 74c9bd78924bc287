# @package _global_
defaults:
  - override /env: ward

n_seeds: 20
