"""`run` puts this directory on PYTHONPATH, so that each Python starts with our hooks.

A child of the command may be any Python of any environment, so this file must parse in Python 2.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]

_restart = None
if sys.hexversion >= 0x030A0000:
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(_here))))
    try:
        import cuda_pathfinder
        from cuda_pathfinder.integrations.restart import restart_if_links_differ

        cuda_pathfinder.activate()
        _restart = restart_if_links_differ
    except Exception:  # A damaged file of ours must not stop the program.
        pass
    finally:
        sys.path.pop()

# This module hides the environment's own sitecustomize, which must still run.
_this = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:  # Python 2's error has no name.
        raise
finally:
    sys.modules.setdefault(__name__, _this)

# This comes last, because the environment's sitecustomize may have added packages to sys.path.
if _restart and sys.platform == "linux":
    try:
        _restart()
    except Exception:
        pass
