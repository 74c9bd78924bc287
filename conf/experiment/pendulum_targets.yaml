# @package _global_
# Which estimator orders ten controllers best, from one log?
defaults:
  - override /env: pendulum

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      policy_pair.target.mean.rung: range(10)
      estimator: auto,fqe,drl,step_wis

n_seeds: 1
