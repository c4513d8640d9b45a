"""Circuits solved in moving windows."""
