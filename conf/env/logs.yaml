# @package _global_
defaults:
  - override /policy_pair: logged
  - override /function_class: auto

env:
  _target_: opelab.experiments.worlds.Logs
  path: ???
  columns: {}  # +env.columns.reward=click
  horizon: null  # the longest episode
  target: null  # the log's own columns; or uniform, columns:PREFIX, a table file, module:name
  baseline: behavior  # what lifts are measured from; or anything that `target` takes
  features: null  # [age,plan]: these columns are the state
  metric: null  # [clicks,unsubscribed:lower]: further reward columns
  by: null  # [country]: segments
  cluster: null  # the column whose episodes are not independent
  risk: null  # 0.1: describe that share of worst episodes
  weight: null  # the column that says how many episodes each stands for
  reward_range: null
  return_range: null
  level: 0.95

gamma: 1.0
n_seeds: 1  # seeds vary the folds and fits, not the episodes
intervals: true
