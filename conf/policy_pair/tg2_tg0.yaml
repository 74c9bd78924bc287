behavior: [0.8, 0.2]
target: [0.2, 0.8]
