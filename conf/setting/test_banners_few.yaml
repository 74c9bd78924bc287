# @package _global_
defaults:
  - override /env: banners

n_episodes: 4000
n_seeds: 20
