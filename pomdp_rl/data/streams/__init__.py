"""Streams join a collector, a replay, a sampler and a schedule."""
