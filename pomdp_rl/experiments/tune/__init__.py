"""Search a config's settings with Optuna."""
