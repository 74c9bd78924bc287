# @package _global_
defaults:
  - override /env: dosing

n_episodes: 800
n_seeds: 20
