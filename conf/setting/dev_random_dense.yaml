# @package _global_
defaults:
  - override /env: random_mdp

env: {branching: 10, ending: 0.05, layout: 1}
