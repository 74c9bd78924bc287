# @package _global_
# How much does MAGIC's set of steps matter?
defaults:
  - override /env: toygraph
  - override /estimator: magic

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      estimator.J: 0,2,5,10,16,auto

q: [fqe, reg]
n_seeds: 50
env:
  stochastic_transitions: true
  horizon: 16
