# @package _global_
defaults:
  - override /env: frozenlake
