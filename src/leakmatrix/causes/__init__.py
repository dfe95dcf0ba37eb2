"""From a red cell to its cause: the host's side of bisect, explain and the pytest plugin."""
