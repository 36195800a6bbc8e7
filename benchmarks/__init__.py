"""Speed, memory and learning results. Run one from the checkout: ``python -m benchmarks.NAME``."""
