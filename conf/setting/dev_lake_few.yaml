# @package _global_
defaults:
  - override /env: frozenlake

n_episodes: 128
propensities: estimated
