"""(Cell, environment) -> result files."""
