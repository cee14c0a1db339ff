"""Phase diagrams: the endpoint and the gate's verdict over a grid of runs."""
