_target_: opelab.function_classes.Linear
features: auto  # local, fourier, raw; or auto, the better of the first two
max_features: 2048
ridge: null  # 0.03 for local features, and for the others the best on held-out rows
