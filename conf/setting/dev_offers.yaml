# @package _global_
defaults:
  - override /env: offers

n_seeds: 20
