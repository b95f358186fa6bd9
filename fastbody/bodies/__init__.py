"""Body models, poses and populations."""
