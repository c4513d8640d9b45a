"""What a fit reports: estimates, checks, maps and plots."""
