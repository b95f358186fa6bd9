"""Datasets in Zarr: their layout, writing and reading."""
