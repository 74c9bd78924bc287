# @package _global_
# Do sparse rewards change which estimator is best?
defaults:
  - override /env: toygraph

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.sparse_rewards: false,true
      estimator: fqe,retrace,reg,ih,step_is,step_wis,wdr,magic

q: [fqe]
n_seeds: 50
env:
  stochastic_transitions: true
  horizon: 16
