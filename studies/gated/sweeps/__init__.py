"""Phase diagrams: the endpoint and the verdict on the step size over a grid of runs."""
