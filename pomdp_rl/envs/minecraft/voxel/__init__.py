"""A first-person voxel simulator that plays Malmo missions without Minecraft."""
