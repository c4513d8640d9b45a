"""Users' files: text, images, rasters and shapes. Input is checked here, once."""
