# @package _global_
defaults:
  - override /env: tutor

n_seeds: 20
