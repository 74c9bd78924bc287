# @package _global_
defaults:
  - override /env: lqr

propensities: estimated
n_seeds: 20
