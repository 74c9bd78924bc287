# @package _global_
defaults:
  - override /env: hopper

n_seeds: 4
