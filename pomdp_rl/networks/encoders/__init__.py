"""Layers that turn observations into features."""
