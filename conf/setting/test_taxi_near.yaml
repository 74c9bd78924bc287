# @package _global_
defaults:
  - override /env: taxi

env: {horizon: 60}
n_episodes: 600
policy_pair: {behavior: {epsilon: 0.3}, target: {epsilon: 0.15}}
