# @package _global_
# Every file in conf/setting. `auto` was designed on the dev_ settings alone.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      setting: glob(*)
      estimator: auto,opera,slope,fqe,mdp,reg,retrace,tree,sa_ratio,drl,dr,wdr,magic,switch,dros,ih,is,step_is,wis,step_wis,naive

q: [fqe]
seed: 1000
n_seeds: 40
mlflow:
  artifact_seeds: 1
