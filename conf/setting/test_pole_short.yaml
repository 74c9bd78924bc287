# @package _global_
defaults:
  - override /env: cartpole

env: {horizon: 80}
n_episodes: 200
n_seeds: 10
