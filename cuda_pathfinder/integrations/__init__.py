"""What puts this package underneath others. Stored .pth files import `find_spec` from here."""

from .activation import activate
from .hook import find_spec

__all__ = ["activate", "find_spec"]
