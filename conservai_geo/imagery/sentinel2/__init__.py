"""What is particular to Sentinel-2: its radiometry and its cloud mask."""
