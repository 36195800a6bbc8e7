"""Layers that carry a hidden state from step to step."""
