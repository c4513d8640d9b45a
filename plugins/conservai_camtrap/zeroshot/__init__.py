"""Labels with no training: crops compared with the names on a species list."""
