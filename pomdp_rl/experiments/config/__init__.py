"""From YAML files and command-line keys to checked settings."""
