# @package _global_
defaults:
  - override /env: mountaincar

env: {horizon: 120}
n_episodes: 200
n_seeds: 10
