# @package _global_
defaults:
  - override /policy_pair: mc0_mc1
  - override /function_class: linear

env:
  _target_: opelab.envs.MountainCar
  horizon: 250
  frame_skip: 5

gamma: 0.99
lambda: 0.9
n_episodes: 128
