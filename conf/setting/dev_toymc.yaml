# @package _global_
defaults:
  - override /env: toymc

env: {horizon: 100}
n_episodes: 256
