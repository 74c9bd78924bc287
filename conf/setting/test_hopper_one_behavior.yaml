# @package _global_
defaults:
  - override /env: hopper
  - override /policy_pair: hopper

policy_pair: {behavior: {mean: {rung: 7}, std: 0.25}, target: {mean: {rung: 7}}}
n_episodes: 300
n_seeds: 4
