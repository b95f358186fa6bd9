"""Bakes the built-in body models from Anny. Users never run this."""
