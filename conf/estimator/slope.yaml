_target_: opelab.evaluation.baselines.SLOPE
