"""Advantage-based regret minimization, and its extensions."""
