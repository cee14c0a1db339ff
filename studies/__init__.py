"""The two papers' studies, and the reading of training logs. No check depends on them."""
