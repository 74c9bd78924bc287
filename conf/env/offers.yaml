# @package _global_
defaults:
  - override /policy_pair: offers
  - override /function_class: auto

env:
  _target_: opelab.envs.applied.Applied
  horizon: 12
  scenario:
    _target_: opelab.envs.applied.offers.Offers

gamma: 0.95
lambda: 0.9
n_episodes: 4000
truth_episodes: 400000
