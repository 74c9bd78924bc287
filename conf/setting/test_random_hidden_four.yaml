# @package _global_
defaults:
  - override /env: random_mdp

env: {n_hidden: 4, n_observations: 5, horizon: 8, layout: 24}
n_episodes: 2000
policy_pair: {behavior: {epsilon: 0.7}, target: {epsilon: 0.3}}
