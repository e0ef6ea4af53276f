"""Tournaments, pairs and rejection sampling over a judge function. Nothing here knows a model."""
