_target_: opelab.function_classes.Neural
width: 64
depth: 2
budget: 3000  # gradient steps a fit
batch_size: 256
learning_rate: 5.0e-3
ridge: 1.0e-3
device: ${device}
