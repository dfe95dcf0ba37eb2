"""What runs inside a cell. It needs only Python 3.9, the standard library and pynvml."""
