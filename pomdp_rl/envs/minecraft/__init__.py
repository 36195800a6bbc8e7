"""Malmo missions, and the two backends that play them: a voxel simulator and Minecraft."""
