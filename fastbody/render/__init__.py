"""Cameras, lighting and rendering."""
