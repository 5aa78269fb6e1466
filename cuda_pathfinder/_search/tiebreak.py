"""Which major to use where a witness names several."""

from __future__ import annotations

from .._versions import older
from .driver import newest_major
from .rules import HEADERS, landmarks
from .strategies import LANDMARKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import Search
    from .candidate import Candidate

NVRTC, LINKER, NVVM = LANDMARKS[:3]


def best(search: Search, majors: set[int]) -> tuple[int, str]:
    """One that the driver can run, then the most complete, then the first in the order."""
    driver = newest_major(search, max(majors))
    majors = {major for major in majors if driver and major <= driver} or majors
    if len(majors) == 1:
        return majors.pop(), ", and the driver runs no newer one"

    copies = list(landmarks(search, search.inventory.order(HEADERS)))
    own = [copy for copy in copies if search.is_own(copy)]
    completeness = {
        major: (_toolchains(own, major), _toolchains(copies, major)) for major in majors
    }
    tied = [
        major
        for major in sorted(majors, reverse=True)
        if completeness[major] == max(completeness.values())
    ]
    if len(tied) == 1:
        return tied[0], ", and its compiler and linker are both there"
    return next(
        (copy.cuda[0] for copy in copies if copy.major in tied), tied[0]
    ), ", and it comes first in the order"


def _toolchains(copies: list[Candidate], major: int) -> int:
    """How many of the two compilers are there with a linker that takes their output."""
    copies = [copy for copy in copies if copy.major == major]
    linkers = [copy for copy in copies if copy.artifact is LINKER]
    served = {
        copy.artifact for copy in copies for linker in linkers if not older(linker.cuda, copy.cuda)
    }
    return len(served & {NVRTC, NVVM})
