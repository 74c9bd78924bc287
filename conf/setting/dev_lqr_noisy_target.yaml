# @package _global_
defaults:
  - override /env: lqr

policy_pair: {target: {std: 0.3}}
n_seeds: 20
