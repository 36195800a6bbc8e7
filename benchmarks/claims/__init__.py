"""The papers' claims, at a small scale."""
