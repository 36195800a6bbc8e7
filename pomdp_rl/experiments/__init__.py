"""Configs, run folders, tracking, sweeps and reports."""
