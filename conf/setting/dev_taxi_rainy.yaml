# @package _global_
defaults:
  - override /env: taxi

env: {horizon: 50, is_rainy: true}
