# @package _global_
defaults:
  - override /env: mountaincar
  - override /policy_pair: mc_softmax

n_episodes: 64
n_seeds: 10
