# @package _global_
defaults:
  - override /env: toygraph
  - override /policy_pair: tg1_tg2

env: {horizon: 20, stochastic_transitions: true, sparse_rewards: true}
n_episodes: 700
