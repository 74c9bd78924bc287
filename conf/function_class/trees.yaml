_target_: opelab.function_classes.Trees
max_features: 160  # splits, over all trees
n_leaves: 6
learning_rate: 0.4
ridge: null  # the best on held-out rows
