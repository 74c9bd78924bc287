# @package _global_
defaults:
  - override /env: random_mdp

env: {n_observations: 40, ending: 0.1, horizon: 40, layout: 22}
n_episodes: 500
