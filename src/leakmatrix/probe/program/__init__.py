"""A program that was not written for us, and that we only watch."""
