"""Least-cost links between cores, their corridors, and where work on the ground helps most."""
