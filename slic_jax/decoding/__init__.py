"""Sampling and beam search over a step function. Nothing here knows the network."""
