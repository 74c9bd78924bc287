# @package _global_
defaults:
  - override /policy_pair: cartpole_e70_e30
  - override /function_class: nn

env:
  _target_: opelab.envs.make
  id: CartPole-v1
  horizon: 200

gamma: 0.99
lambda: 0.9
n_episodes: 128
truth_episodes: 100000
