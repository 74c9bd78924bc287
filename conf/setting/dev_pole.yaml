# @package _global_
defaults:
  - override /env: cartpole

n_seeds: 10
