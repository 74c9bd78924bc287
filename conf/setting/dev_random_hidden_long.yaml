# @package _global_
defaults:
  - override /env: random_mdp

env: {n_hidden: 2, n_observations: 3, n_actions: 2, horizon: 40, layout: 5}
policy_pair: {behavior: {epsilon: 0.9}, target: {epsilon: 0.2}}
