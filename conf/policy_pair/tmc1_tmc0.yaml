behavior: [0.4, 0.6]
target: [0.55, 0.45]
