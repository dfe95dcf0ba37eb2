"""A shell hides that the program which it runs aborts."""

import subprocess
import sys


def step():
    subprocess.run(
        ["sh", "-c", '"$0" -c "import os; os.abort()"; true', sys.executable], check=True
    )
