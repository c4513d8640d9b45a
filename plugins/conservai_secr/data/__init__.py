"""Captures, detectors and the habitat mask."""
