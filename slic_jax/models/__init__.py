"""Models: a network, a vocabulary and an objective. With weights, they work on text."""
