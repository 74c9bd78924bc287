# @package _global_
defaults:
  - override /env: offers

env: {horizon: 8}
n_episodes: 1000
n_seeds: 20
