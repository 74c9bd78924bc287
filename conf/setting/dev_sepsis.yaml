# @package _global_
defaults:
  - override /env: sepsis

propensities: estimated
