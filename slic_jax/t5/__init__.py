"""The T5 network in Flax, its configuration and costs, and the formats of its weights."""
