# @package _global_
defaults:
  - override /env: dosing

propensities: estimated
n_seeds: 20
