# For env=logs, where the log holds both policies.
behavior: null
target: null
