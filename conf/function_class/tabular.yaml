_target_: opelab.function_classes.Tabular
