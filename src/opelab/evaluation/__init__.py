"""`evaluate`: estimates with intervals, diagnostics, and the choice of estimator."""
