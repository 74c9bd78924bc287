# @package _global_
defaults:
  - override /env: toygraph
  - override /policy_pair: tg1_tg2

env: {horizon: 4, sparse_rewards: true, stochastic_rewards: true, aliased: true}
n_episodes: 2048
propensities: estimated
