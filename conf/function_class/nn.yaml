_target_: opelab.function_classes.Neural
width: 64
depth: 2
budget: 3000  # gradient steps a fit
batch_size: 256
learning_rate: 0.015
weight_decay: 0.1
robust: false  # a Huber loss for the hidden layers
ridge: null  # the best on held-out rows
device: ${device}
