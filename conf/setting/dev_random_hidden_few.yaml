# @package _global_
defaults:
  - override /env: random_mdp

env: {n_hidden: 2, n_observations: 10, horizon: 8, layout: 7}
policy_pair: {behavior: {epsilon: 0.8}, target: {epsilon: 0.2}}
n_episodes: 200
