# @package _global_
defaults:
  - override /env: random_mdp

env: {n_observations: 500, n_actions: 5, horizon: 1, layout: 6}
policy_pair: {behavior: {epsilon: 0.9}, target: {epsilon: 0.1}}
n_episodes: 1500
