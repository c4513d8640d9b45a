"""The likelihood, and fitting and simulating with it."""
