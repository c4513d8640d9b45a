"""Cloud-free composites, block by block."""
