behavior: [0.2, 0.8]
target: [0.8, 0.2]
