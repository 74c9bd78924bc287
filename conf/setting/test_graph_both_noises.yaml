# @package _global_
defaults:
  - override /env: toygraph

env: {horizon: 6, stochastic_transitions: true, stochastic_rewards: true}
n_episodes: 200
