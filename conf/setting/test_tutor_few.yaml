# @package _global_
defaults:
  - override /env: tutor

n_episodes: 600
gamma: 0.9
n_seeds: 20
