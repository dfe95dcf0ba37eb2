"""A pytest test as a source of steps."""
