"""Speed, memory and accuracy. Run from the checkout's root: python -m benchmarks.<name>."""
