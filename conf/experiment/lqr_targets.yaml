# @package _global_
# Which estimator orders ten linear controllers best, from one log?
defaults:
  - override /env: lqr

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      policy_pair.target.mean.share: 0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1.0
      estimator: auto,fqe,drl,step_wis

n_seeds: 5
