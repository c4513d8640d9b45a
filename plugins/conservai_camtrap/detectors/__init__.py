"""Detectors behind one interface, and training and scoring them."""
