# @package _global_
defaults:
  - override /env: ward

env: {horizon: 20}
n_episodes: 1200
n_seeds: 20
