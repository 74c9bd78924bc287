# @package _global_
defaults:
  - override /env: random_mdp

env: {n_hidden: 3, n_observations: 6, horizon: 6, layout: 10}
policy_pair: {behavior: {epsilon: 0.8}, target: {epsilon: 0.3}}
n_episodes: 1500
