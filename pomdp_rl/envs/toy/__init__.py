"""Small tasks that test memory, or a stochastic policy."""
