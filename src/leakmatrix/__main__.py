import sys

from leakmatrix.cli import main

sys.exit(main())
