# @package _global_
defaults:
  - override /env: gridworld

n_episodes: 150
propensities: estimated
