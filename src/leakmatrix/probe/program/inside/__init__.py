"""What runs inside a watched Python. None of it may import threading: see agent.py."""
