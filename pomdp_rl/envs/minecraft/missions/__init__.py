"""Malmo missions: their XML files, and the typed description that a backend plays."""
