defaults:
  - _self_
  - estimator: fqe
  - function_class: tabular
  - policy_pair: tg0_tg2
  - env: toygraph  # after the groups above, since it chooses their defaults
  - experiment: null
  - setting: null  # one problem of the suite
  - override hydra/launcher: joblib
  - override hydra/hydra_logging: disabled
  - override hydra/job_logging: none

gamma: 1.0
lambda: 0.9  # for Retrace, Q(lambda) and Tree-Backup
q: [mdp, reg, mrdr, fqe, retrace, q_lambda, tree]  # for every hybrid, unless it has its own
history: 0  # past steps added to each state
propensities: logged  # or estimated, as if the log had none
n_episodes: 1024
n_seeds: 10
seed: 0  # the first of them
intervals: false  # whether each estimate gets a 95% interval
truth_episodes: 10000  # the most rollouts for a true value, where there is no model
device: auto  # for function_class=nn: auto, cpu or cuda

mlflow:
  experiment: opelab
  artifact_seeds: 10  # what was learned is kept for this many seeds

hydra:
  job:
    name: opelab
  run:
    dir: ${hydra.sweep.dir}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S}
