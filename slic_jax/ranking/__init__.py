"""Tournaments over a judge function. Nothing here knows a model."""
