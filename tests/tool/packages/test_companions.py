"""Which releases of torchvision and torchaudio go with which torch."""

import pytest

from cuda_pathfinder._tool.fix.torch_builds import COMPANIONS


@pytest.mark.parametrize(
    ("torch", "vision", "audio"),
    [
        ((1, 13, 1), "==0.14.1", "==0.13.1"),
        ((2, 0, 1), "==0.15.2", "==2.0.2"),
        ((2, 5, 1), "==0.20.1", "==2.5.1"),
        ((2, 5), "==0.20.*", "==2.5.*"),
        ((2, 10, 0), "==0.25.0", "==2.10.0"),
        ((2, 12, 1), "==0.27.1", ">=2.11"),
        ((2, 16, 0), ">=0.29.1", ">=2.11"),
        ((3, 0, 0), "", ""),
        ((), "", ""),
    ],
)
def test_the_releases_that_fit_a_torch(torch, vision, audio):
    assert COMPANIONS["torchvision"].specifier_for(torch) == vision
    assert COMPANIONS["torchaudio"].specifier_for(torch) == audio
