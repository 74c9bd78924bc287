# @package _global_
defaults:
  - override /env: sepsis

n_episodes: 3000
propensities: estimated
