# @package _global_
# How does error grow with the horizon?
defaults:
  - override /env: toygraph

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.horizon: 2,4,8,16,32,64
      estimator: fqe,retrace,reg,ih,step_is,step_wis,wdr,magic

q: [fqe]
n_seeds: 50
env:
  stochastic_transitions: true
