"""What runs in a child Python, which may be 3.8 and have nothing but its standard library.

A `Sandbox` sends the name of a function and its arguments as a line of JSON, and gets a line back.
The function may be in any of the modules that pyproject.toml lists for Python 3.8. They are
imported from our own directory, as a package of another name, so that they neither need nor hide a
copy that the environment has.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

OUR_DIRECTORY = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))
ALIAS = "cuda_pathfinder_in_a_child"  # our hooks pass over a module whose name starts as ours does
# This line of code makes our directory importable under the alias.
BOOTSTRAP = (
    f"sys.modules.setdefault({ALIAS!a}, type(sys)({ALIAS!a})).__path__ = [{OUR_DIRECTORY!a}]"
)
GREETING = "cuda_pathfinder is listening"  # whatever stdout has before this line is not ours


def answer_calls() -> None:
    """Call the function that each line of stdin names, and write what came of it to stdout."""
    import json
    import warnings

    # What a library or a module prints or reads must stay out of the conversation.
    sys.stdout.flush()
    questions, answers = open(os.dup(0), encoding="ascii"), open(os.dup(1), "w", encoding="ascii")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    print(f"\n{GREETING}", file=answers, flush=True)
    for line in questions:
        name, *arguments = json.loads(line)
        try:
            answer = {"result": find_function(name)(*arguments)}
        except (Exception, SystemExit) as error:
            is_ours = type(error).__module__.startswith(f"{ALIAS}.")
            code = getattr(error, "code", None) if is_ours else None
            answer = {"error": [type(error).__name__, str(error), is_ours, code]}
        print(json.dumps(answer), file=answers, flush=True)
    os._exit(0)


def find_function(name: str) -> Any:
    """Return a function by a name such as "_tool.observe.child.facts:run_import"."""
    module, _, function = name.partition(":")
    return getattr(import_module(f"{ALIAS}.{module}"), function)
