# @package _global_
defaults:
  - override /env: banners

n_seeds: 20
