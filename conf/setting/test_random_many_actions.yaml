# @package _global_
defaults:
  - override /env: random_mdp

env: {n_observations: 15, n_actions: 8, horizon: 12, layout: 21}
n_episodes: 600
