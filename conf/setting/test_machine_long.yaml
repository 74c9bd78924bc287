# @package _global_
defaults:
  - override /env: machine

env: {horizon: 100}
n_episodes: 250
n_seeds: 20
