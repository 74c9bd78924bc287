# @package _global_
defaults:
  - override /env: gridworld
