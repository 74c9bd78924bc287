behavior: [0.2, 0.8]
target: [0.6, 0.4]
