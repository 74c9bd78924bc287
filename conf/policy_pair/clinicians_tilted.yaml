# ICU-Sepsis: the clinicians, and the same doses tilted toward the better ones.
behavior:
  _target_: opelab.envs.sepsis.clinicians
  tilt: 0.0
target:
  _target_: opelab.envs.sepsis.clinicians
  tilt: 30.0
