# @package _global_
defaults:
  - override /env: sepsis

n_episodes: 1000
