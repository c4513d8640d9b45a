"""report.html: one file with no script, that loads nothing from elsewhere."""
