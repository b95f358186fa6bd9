"""Scripts that make the data files in the package."""
