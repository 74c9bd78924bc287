# @package _global_
defaults:
  - override /env: random_mdp

env: {n_observations: 50, n_actions: 10, horizon: 10, layout: 8}
n_episodes: 300
