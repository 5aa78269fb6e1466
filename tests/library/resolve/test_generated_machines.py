"""Properties of the search, on generated machines."""

import itertools
import tempfile
import warnings
from pathlib import Path

from hypothesis import given, seed, settings
from hypothesis import strategies as st
from support.host import Host, write

from cuda_pathfinder import PathfinderError

NAMES = ("nvrtc", "nvJitLink", "nvvm")
PLACES = (
    "LD_LIBRARY_PATH",
    "ld.so.cache",
    "wheels 12",
    "wheels 13",
    "CUDA_HOME",
    "CONDA_PREFIX",
    "usr/local/cuda",
)
VERSIONS = ("12.4.127", "12.9.86", "13.0.88", "13.5.79")
installs = st.tuples(
    st.sampled_from(VERSIONS),
    st.dictionaries(st.sampled_from(NAMES), st.integers(0, 4), min_size=1),
)


def build(host, machine):
    """The sound copies of each library, as (place, release). One file in five is cut short."""
    sound = {name: [] for name in NAMES}
    for place, (version, parts) in machine.items():
        if place.startswith("wheels"):
            version = VERSIONS[VERSIONS.index(version) % 2 + 2 * place.endswith("13")]
            root = host.wheels(version, parts, place)
            host.path.append(str(root))
        else:
            root = (host.conda if place == "CONDA_PREFIX" else host.toolkit)(place, version, parts)
        if place == "ld.so.cache":
            host.ldconfig(root / "lib64", root / "nvvm/lib64")
        elif place == "LD_LIBRARY_PATH":
            host.set(LD_LIBRARY_PATH=f"{root}/lib64:{root}/nvvm/lib64")
        elif place.isupper():
            host.set(**{place: root})
        for name, luck in parts.items():
            if luck == 4:
                file = next(root.rglob(f"lib{name}.so*")).resolve()
                write(file, file.read_bytes()[:-100])
            else:
                sound[name].append((place, tuple(map(int, version.split(".")[:2]))))
    return sound


def works_together(choice):
    """Rules 3 and 5."""
    releases = {name: release for name, (_, release) in choice.items()}
    newest = max(releases.values())
    return (
        len({major for major, _ in releases.values()}) == 1
        and releases.get("nvJitLink", newest) == newest
    )


def keeps_own_copies(choice, sound):
    """Rule 4."""
    for name, (place, release) in choice.items():
        for own in [
            release_there for where, release_there in sound[name] if where == f"wheels {release[0]}"
        ]:
            if release < own or (place in ("ld.so.cache", "usr/local/cuda") and release != own):
                return False
    return True


def place_of(host, found):
    return next(place for place in PLACES if found.path.startswith(f"{host.root}/{place}/"))


@seed(20261225)
@settings(max_examples=400, deadline=None, database=None)
@given(
    st.dictionaries(st.sampled_from(PLACES), installs, min_size=1),
    st.permutations(NAMES),
    st.sampled_from([0, 12, 13]),
)
def test_the_rules_are_met_when_they_can_be_and_all_views_agree(machine, order, bindings):
    with tempfile.TemporaryDirectory() as root, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        host = Host(Path(root).resolve())
        sound = build(host, machine)
        if bindings:
            host.distribution("cuda_bindings", f"{bindings}.0.0")
        major = host.release()[0][:1]
        assert not bindings or major == (bindings,)

        answers = {}
        for name in order:
            explained = host.explain(name).found
            try:
                found, loaded = host.find(name), host.load(name)
            except PathfinderError:
                assert explained is None
                assert not sound[name]
                continue
            assert explained.path == found.path == loaded.path
            answers[name] = place_of(host, found), found.cuda_version
            assert answers[name] in sound[name]

    if answers:
        assert bool(caught) != works_together(answers)
        choices = [
            dict(zip(answers, combination, strict=True))
            for combination in itertools.product(*map(sound.get, answers))
        ]
        good = [
            choice
            for choice in choices
            if works_together(choice) and next(iter(choice.values()))[1][:1] == major
        ]
        if good:
            assert answers in good
        if any(keeps_own_copies(choice, sound) for choice in good):
            assert keeps_own_copies(answers, sound)
