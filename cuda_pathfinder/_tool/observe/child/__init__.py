"""What runs in a child Python, which may be 3.8 and have nothing but its standard library.

A `Sandbox` can call a function of any module that pyproject.toml lists for Python 3.8. They are
imported from our own directory, as a package of another name, so that they neither need nor hide a
copy that the environment has.
"""

from __future__ import annotations

import os

OUR_DIRECTORY = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))
ALIAS = "cuda_pathfinder_in_a_child"  # our hooks pass over a module whose name starts as ours does
# This line of code makes our directory importable under the alias.
BOOTSTRAP = (
    f"sys.modules.setdefault({ALIAS!a}, type(sys)({ALIAS!a})).__path__ = [{OUR_DIRECTORY!a}]"
)
