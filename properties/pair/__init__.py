"""The model that is made from a user's own pair: a torch reference, a candidate, and example inputs."""
