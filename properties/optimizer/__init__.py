"""One optimizer against another, on gradients that are given as data."""
