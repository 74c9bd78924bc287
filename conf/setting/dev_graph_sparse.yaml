# @package _global_
defaults:
  - override /env: toygraph
  - override /policy_pair: tg0_tg1

env: {horizon: 10, stochastic_transitions: true, sparse_rewards: true}
n_episodes: 512
propensities: estimated
