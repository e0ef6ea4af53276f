"""The T5 network in Flax, its configuration, and weight import."""
