# @package _global_
defaults:
  - override /env: stock

env: {horizon: 14}
n_episodes: 1500
propensities: estimated
n_seeds: 20
