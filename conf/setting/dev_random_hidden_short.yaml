# @package _global_
defaults:
  - override /env: random_mdp

env: {n_hidden: 3, n_observations: 8, horizon: 4, layout: 4}
policy_pair: {behavior: {epsilon: 0.9}, target: {epsilon: 0.3}}
n_episodes: 2000
