"""Epistemic markers, from Zhou, Jurafsky and Hashimoto (2023), "Navigating the Grey Area"."""
