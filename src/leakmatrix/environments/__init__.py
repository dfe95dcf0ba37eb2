"""Cell -> recipe -> container image or local folder."""
