"""Print the `show` report, and then what `get_cuda_paths()` gives."""

import sys

import cuda_pathfinder
from cuda_pathfinder._tool.cli import main
from cuda_pathfinder._tool.cli.terminal import complain, say_paragraph

if __name__ == "__main__":
    status = main(["show"])
    try:
        paths = cuda_pathfinder.get_cuda_paths()
    except cuda_pathfinder.PathfinderError as error:
        complain(str(error))
        sys.exit(1)
    rows = [(entry, path.by, path.info or "-") for entry, path in paths.items()]
    say_paragraph(["get_cuda_paths()", *rows])
    sys.exit(status)
