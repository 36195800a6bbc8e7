"""Atari and ViZDoom, as the ARM paper prepares them."""
