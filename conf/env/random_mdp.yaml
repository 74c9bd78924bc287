# @package _global_
defaults:
  - override /policy_pair: optimal_e50_e10
  - override /function_class: tabular

env:
  _target_: opelab.envs.RandomMDP
  horizon: 20
  n_observations: 20
  n_actions: 3
  n_hidden: 1
  branching: 3
  ending: 0.0
  reward_noise: 0.5
  layout: 0  # the seed of the MDP itself

gamma: 0.95
lambda: 0.9
n_episodes: 512
