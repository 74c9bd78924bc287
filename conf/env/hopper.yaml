# @package _global_
# It needs the extra: pip install 'opelab[mujoco]'
defaults:
  - override /policy_pair: hopper_replay
  - override /function_class: auto

env:
  _target_: opelab.envs.make
  id: Hopper-v5
  horizon: 500

gamma: 0.99
n_episodes: 500
truth_episodes: 300
