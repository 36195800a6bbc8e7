"""Real Minecraft, played over the MalmoEnv protocol."""
