# @package _global_
defaults:
  - override /env: tutor

env: {horizon: 6}
n_episodes: 5000
gamma: 0.9
n_seeds: 20
