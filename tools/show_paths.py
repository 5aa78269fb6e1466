"""Print the `show` report, and then what `get_cuda_paths()` gives."""

import sys

import cuda_pathfinder
from cuda_pathfinder._tool.cli import main
from cuda_pathfinder._tool.cli.terminal import complain, print_table, say

if __name__ == "__main__":
    status = main(["show"])
    try:
        paths = cuda_pathfinder.get_cuda_paths()
    except cuda_pathfinder.PathfinderError as error:
        complain(str(error))
        sys.exit(1)
    say()
    say("get_cuda_paths()")
    print_table((entry, path.by, path.info or "-") for entry, path in paths.items())
    sys.exit(status)
