_target_: opelab.estimators.DoublyRobustShrinkage
q: [fqe]
threshold: auto  # the weight that is halved: the root of the paper's lambda
