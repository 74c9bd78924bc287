behavior: [0.6, 0.4]
target: [0.8, 0.2]
