# @package _global_
defaults:
  - override /env: random_mdp

env: {n_hidden: 2, n_observations: 4, n_actions: 2, horizon: 15, layout: 9}
policy_pair: {behavior: {epsilon: 0.8}, target: {epsilon: 0.2}}
n_episodes: 1000
propensities: estimated
