"""matrix.yaml -> a list of cells. Pure."""
