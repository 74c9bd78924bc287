# Jiang and Li's recursion unrolls to DR's sum, so one class serves both.
_target_: opelab.estimators.DoublyRobust
q: ${q}
normalise: false
