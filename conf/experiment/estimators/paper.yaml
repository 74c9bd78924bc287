# @package _global_
# The 17 configs that give the paper's 41 cells, the slowest first.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      estimator: magic,ih,fqe,mdp,reg,mrdr,retrace,q_lambda,tree,sdr,dr,wdr,is,step_is,wis,step_wis,naive
