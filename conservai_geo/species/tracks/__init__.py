"""GPS tracks: reading them, and maps of habitat by step selection."""
