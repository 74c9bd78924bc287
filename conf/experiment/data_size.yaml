# @package _global_
# How does error fall with more episodes?
defaults:
  - override /env: toygraph

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      n_episodes: 16,64,256,1024,4096
      estimator: fqe,retrace,reg,ih,step_is,step_wis,wdr,magic

q: [fqe]
n_seeds: 50
env:
  stochastic_transitions: true
  horizon: 8
