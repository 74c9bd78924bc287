# @package _global_
# What does a larger kernel matrix buy? A step has one row an episode, so there are 1,024.
defaults:
  - override /env: cartpole
  - override /function_class: linear
  - override /estimator: ih

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      estimator.batch_size: 4,16,64,256,1024

n_episodes: 1024
n_seeds: 5
