"""Loading pretrained networks, and running them on a device in batches."""
