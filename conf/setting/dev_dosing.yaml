# @package _global_
defaults:
  - override /env: dosing

n_seeds: 20
