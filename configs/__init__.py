"""The bundled configs. The first line of each is what `list` shows."""
