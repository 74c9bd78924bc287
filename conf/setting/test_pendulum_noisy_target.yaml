# @package _global_
defaults:
  - override /env: pendulum

policy_pair: {behavior: {mean: {rung: 3}, std: 1.3}, target: {mean: {rung: 7}, std: 0.3}}
n_episodes: 120
n_seeds: 4
