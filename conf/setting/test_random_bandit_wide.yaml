# @package _global_
defaults:
  - override /env: random_mdp

env: {n_observations: 60, n_actions: 6, horizon: 1, layout: 23}
n_episodes: 3000
