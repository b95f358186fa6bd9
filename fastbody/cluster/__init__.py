"""Spreads a job over a Ray cluster. Only a job that asks for one imports this."""
