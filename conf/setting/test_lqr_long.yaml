# @package _global_
defaults:
  - override /env: lqr

env: {horizon: 60, noise: 0.5}
policy_pair: {behavior: {std: 1.0}, target: {mean: {share: 1.0}}}
gamma: 0.99
n_episodes: 150
n_seeds: 10
