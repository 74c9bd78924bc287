defaults:
  - nn
  - _self_

_target_: opelab.function_classes.Convolutional
channels: 16
