# @package _global_
defaults:
  - override /env: gridworld_pixels

n_seeds: 10
