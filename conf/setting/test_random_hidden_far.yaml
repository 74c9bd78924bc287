# @package _global_
defaults:
  - override /env: random_mdp

env: {n_hidden: 2, n_observations: 8, n_actions: 3, horizon: 20, layout: 25}
n_episodes: 800
policy_pair: {behavior: {epsilon: 0.9}, target: {epsilon: 0.2}}
