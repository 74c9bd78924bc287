# @package _global_
defaults:
  - override /env: random_mdp

env: {n_observations: 1000, horizon: 5, layout: 2}
