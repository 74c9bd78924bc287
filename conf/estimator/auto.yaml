_target_: opelab.evaluation.auto.Auto
