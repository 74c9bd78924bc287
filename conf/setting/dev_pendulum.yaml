# @package _global_
defaults:
  - override /env: pendulum

n_seeds: 4
