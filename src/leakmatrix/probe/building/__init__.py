"""Builds a working tree inside a cell, and makes the cell use what was built."""
