# @package _global_
defaults:
  - override /env: stock

n_seeds: 20
