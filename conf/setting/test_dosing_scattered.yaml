# @package _global_
defaults:
  - override /env: dosing

policy_pair: {behavior: {std: 30.0}, target: {mean: {insight: 0.5}}}
n_episodes: 12000
n_seeds: 20
