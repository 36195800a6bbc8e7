"""Gymnasium environments. Nothing here imports torch or Lightning."""
