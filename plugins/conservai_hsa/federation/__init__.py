"""Sites and their coordinator, in one process or over a network."""
