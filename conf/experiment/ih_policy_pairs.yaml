# @package _global_
# Does IH suffer when the target leaves the behaviour's usual states?
defaults:
  - override /env: toymc

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      policy_pair: tmc0_tmc1,tmc1_tmc0
      estimator: ih,is,wis,step_wis

n_seeds: 50
