"""The image network, which tells the eight dimensions."""
