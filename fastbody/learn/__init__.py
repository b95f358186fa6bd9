"""The two networks, and the training, metrics and reports that they share."""
