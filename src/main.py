"""`python -m src.main ...` is `opelab run ...`."""

import sys

from opelab.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
