_target_: opelab.estimators.IH
batch_size: null  # the kernel matrix's side; null is exact for discrete states
stationary: false
