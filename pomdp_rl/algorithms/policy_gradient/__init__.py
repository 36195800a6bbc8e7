"""A2C, A3C, PPO and TRPO."""
