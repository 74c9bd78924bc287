# @package _global_
defaults:
  - override /env: frozenlake

env: {horizon: 50}
n_episodes: 800
policy_pair: {behavior: {epsilon: 0.8}, target: {epsilon: 0.05}}
