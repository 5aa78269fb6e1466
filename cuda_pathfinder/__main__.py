import sys

from ._tool.cli import main

sys.exit(main())
