"""Test frameworks, whose tests are repeated as steps."""
