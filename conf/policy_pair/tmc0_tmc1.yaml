behavior: [0.55, 0.45]
target: [0.4, 0.6]
