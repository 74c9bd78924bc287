# @package _global_
defaults:
  - override /env: gridworld

env: {slip: 0.3, horizon: 30}
n_episodes: 400
