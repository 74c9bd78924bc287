# @package _global_
# How does error grow as the behaviour policy moves away from the target?
defaults:
  - override /env: toygraph

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      policy_pair: tg2_tg2,tg1_tg2,tg0_tg2
      estimator: fqe,retrace,reg,ih,step_is,step_wis,wdr,magic

q: [fqe]
n_seeds: 50
env:
  stochastic_transitions: true
  horizon: 16
