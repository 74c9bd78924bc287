_target_: opelab.function_classes.Linear
features: local  # local, fourier or raw
max_features: 2048
ridge: null  # 0.03 for local features, 0.001 for the others
