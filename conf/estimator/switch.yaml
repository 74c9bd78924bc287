_target_: opelab.estimators.Switch
q: [fqe]
threshold: auto  # the heaviest weight that is used
