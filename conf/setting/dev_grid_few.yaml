# @package _global_
defaults:
  - override /env: gridworld

env: {slip: 0.4}
policy_pair: {behavior: {epsilon: 0.8}, target: {epsilon: 0.1}}
n_episodes: 64
