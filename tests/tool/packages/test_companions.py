"""Which releases of torchvision and torchaudio go with which torch."""

import pytest

from cuda_pathfinder._tool.fix.torch_builds import specify_companion


@pytest.mark.parametrize(
    ("torch", "vision", "audio"),
    [
        ((1, 13, 1), "", ""),
        ((2, 0, 1), "==0.15.2", "==2.0.2"),
        ((2, 5, 1), "==0.20.1", "==2.5.1"),
        ((2, 5), "", ""),
        ((2, 10, 0), "==0.25.0", "==2.10.0"),
        ((2, 12, 1), "==0.27.1", ">=2.11.0"),
        ((2, 16, 0), ">=0.29.1", ">=2.11.0"),
        ((3, 0, 0), "", ""),
        ((), "", ""),
    ],
)
def test_the_releases_that_fit_a_torch(torch, vision, audio):
    assert specify_companion("torchvision", torch) == vision
    assert specify_companion("torchaudio", torch) == audio
