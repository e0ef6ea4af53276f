"""Verbalized probability, from Lin, Hilton and Evans (2022), and its calibration with SLiC."""
