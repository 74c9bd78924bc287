# @package _global_
defaults:
  - override /env: toymc
  - override /policy_pair: tmc1_tmc0

env: {horizon: 100}
n_episodes: 128
