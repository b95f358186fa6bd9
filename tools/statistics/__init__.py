"""Fits the populations' statistics from the survey files. Users never run this."""
