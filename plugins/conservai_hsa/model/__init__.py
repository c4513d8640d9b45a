"""The species model: its networks, training, predictions and files."""
