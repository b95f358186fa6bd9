"""Real scans: read, clean, stand upright, cut into parts and describe."""
