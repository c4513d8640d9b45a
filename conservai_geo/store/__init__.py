"""How a result is kept: its declarations, manifest, folder and GeoTIFFs."""
