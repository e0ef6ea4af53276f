"""Ways to get a confidence out of a model, from Tian et al. (2023), "Just Ask for Calibration"."""
