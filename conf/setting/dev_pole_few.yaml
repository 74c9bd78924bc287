# @package _global_
defaults:
  - override /env: cartpole

env: {horizon: 100}
policy_pair: {behavior: {epsilon: 0.9}, target: {epsilon: 0.6}}
n_episodes: 64
n_seeds: 10
