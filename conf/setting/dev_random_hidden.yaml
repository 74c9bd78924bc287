# @package _global_
defaults:
  - override /env: random_mdp

env: {n_hidden: 2, n_observations: 5, horizon: 10, layout: 3}
n_episodes: 2000
