_target_: opelab.estimators.IH
batch_size: null  # the kernel matrix's side, or auto; null compares all rows
stationary: false
