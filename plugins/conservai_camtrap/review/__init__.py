"""Reviewing a run by eye: the page, and what its corrections change."""
