# @package _global_
defaults:
  - override /env: toymc

env: {horizon: 60}
n_episodes: 300
