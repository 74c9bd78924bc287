# @package _global_
defaults:
  - override /env: taxi

env: {horizon: 50}
n_episodes: 100
