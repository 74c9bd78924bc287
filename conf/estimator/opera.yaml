_target_: opelab.evaluation.baselines.OPERA
