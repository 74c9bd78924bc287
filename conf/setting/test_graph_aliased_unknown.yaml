# @package _global_
defaults:
  - override /env: toygraph
  - override /policy_pair: tg0_tg1

env: {horizon: 5, stochastic_transitions: true, aliased: true}
n_episodes: 800
propensities: estimated
