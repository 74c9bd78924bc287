# @package _global_
# Optuna looks for the lambda with the least MSE. It needs the `optuna` extra.
defaults:
  - override /env: toygraph
  - override /estimator: q_lambda
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  sweeper:
    direction: minimize
    n_trials: 12
    sampler:
      seed: 0
    params:
      lambda: interval(0, 1)

env:
  stochastic_transitions: true
  horizon: 8
