"""Where a run's metrics go: metrics.csv and Weights & Biases."""
