# @package _global_
defaults:
  - override /env: machine

n_seeds: 20
