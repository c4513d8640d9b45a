"""A site's tables: its observations, their pairs and its Red List."""
