# @package _global_
defaults:
  - override /env: frozenlake

env: {map_name: 8x8}
policy_pair: {behavior: {epsilon: 0.3}, target: {epsilon: 0.1}}
n_episodes: 512
