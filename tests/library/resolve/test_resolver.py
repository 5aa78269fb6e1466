"""The rules and the resolver, on plain values. No file is made or read."""

import itertools
from types import SimpleNamespace

import pytest

from cuda_pathfinder._catalog import row
from cuda_pathfinder._catalog.consumers import DECIDERS
from cuda_pathfinder._formats import Image
from cuda_pathfinder._model import (
    Binary,
    Build,
    Candidate,
    Commitments,
    Fault,
    Origin,
    Requirement,
    Setting,
    Settings,
    replace,
)
from cuda_pathfinder._resolve import Resolver
from cuda_pathfinder._resolve.rules import find_conflicts
from cuda_pathfinder._resolve.together import resolve_together
from cuda_pathfinder._search.strategies import DEFAULT_ORDER
from cuda_pathfinder._versions import parse_version

ORIGINS = {
    "variable": Origin("system-loader", "variable", "LD_LIBRARY_PATH"),
    "cache": Origin("system-loader", "cache", default=True),
    "wheel": Origin("site-packages", "wheel", own=True),
    "home": Origin("CUDA_HOME", "variable", "CUDA_HOME"),
}


def copy(name, version, where="wheel", **fields):
    artifact, numbers = row(name), parse_version(version)
    file = f"/{where}-{version}/{name}"
    usual = {"soname": f"lib{artifact.file}.so.{version.partition('.')[0]}", "cuda": numbers[:2]}
    fields = {"version": version, "numbers": numbers, "install": where, **usual, **fields}
    return Candidate(artifact, ORIGINS[where], file, file, **fields)


def driver(version, where="cache", **fields):
    return copy("cuda", version, where, soname="libcuda.so.1", cuda=(), **fields)


class Facts:
    """A machine that is a list of copies, in search order."""

    def __init__(self, *copies, installed=None, module="", **settings):
        self.all, self.installed = copies, installed or {}
        hardware = SimpleNamespace(kernel_module=module, find_wsl_directory=lambda artifact: None)
        self.target = SimpleNamespace(distributions=self, hardware=hardware)
        self.settings = Settings(DEFAULT_ORDER, **settings)
        self.handed_over = []

    def order(self, artifact):
        return DEFAULT_ORDER

    def copies(self, artifact, *, strategy=None, major=None, on_path=True):
        for known in self.all:
            if known.artifact is artifact and strategy in (None, known.origin.strategy):
                self.handed_over.append(known)
                yield known

    def beside(self, anchor, artifact):
        return (other for other in self.copies(artifact) if other.install == anchor.install)

    def find_loaders_choice(self, need):
        return next(self.copies(need.artifact, strategy="system-loader"), None)

    def can_load_without_preloading(self, copy):
        return False

    conda_prefix = None

    def list_deciders(self):
        return DECIDERS

    def is_imported(self, consumer):
        return False

    def build_of(self, consumer):
        major = self.installed.get(consumer.module)
        return major and Build(consumer, (major,))

    def wheel_majors(self):
        return [known.major for known in self.all if known.origin.own and known.major]

    def conda_release(self):
        return ()


def resolver(facts, **process):
    return Resolver(facts, Commitments(**process))


def resolve(facts, name, need=None, **process):
    """The answer, and the whole resolution."""
    need = Requirement(row(name), **need or {})
    resolution = resolver(facts, **process).resolve(need)
    return resolution.answers.get(need), resolution


def codes(resolution):
    (rejections,) = resolution.rejections.values()
    return [rejection.code for _, rejection in rejections]


def test_the_first_copy_wins_and_no_later_one_is_looked_at():
    first, second = copy("cudart", "13.0.1", "variable"), copy("cudart", "13.0.2", "home")
    facts = Facts(first, second, installed={"torch": 13})
    assert resolve(facts, "cudart")[0] is first
    assert second not in facts.handed_over


def test_a_requirement_is_never_given_up():
    broken = copy("cudart", "12.9.1", "variable", fault=Fault("truncated", "x"))
    refused, other = copy("cudart", "12.8.1", "home"), copy("cudart", "13.0.1")
    refusals = {refused.real_path: Fault("refused", refused.file)}
    facts = Facts(broken, refused, other)
    answer, resolution = resolve(facts, "cudart", {"cuda": (12,)}, refused=refusals)
    assert (answer, resolution.picks) == (None, [])
    assert codes(resolution) == ["unusable", "unusable", "other-release"]


def test_a_loaded_copy_shuts_out_the_others_of_its_soname():
    loaded, newer = copy("cudart", "12.4.1", "home"), copy("cudart", "12.9.1")
    _, resolution = resolve(Facts(newer), "cudart", {"cuda": (12, 9)}, loaded=[loaded])
    assert codes(resolution) == ["other-release", "soname-taken"]


def test_the_consumers_major_beats_the_order():
    new, old = copy("cudart", "13.0.1", "variable"), copy("cudart", "12.9.1", "home")
    answer, resolution = resolve(Facts(new, old, installed={"torch": 12}), "cudart")
    assert (answer, resolution.release.cuda, resolution.release.source) == (old, (12,), "installed")
    assert (
        resolve(Facts(new, old, installed={"torch": 12}, policy="first-found"), "cudart")[0] is new
    )


def test_the_own_copy_is_given_up_before_the_linker_and_the_linker_before_the_major():
    linker = copy("nvJitLink", "12.4.1")
    own, older = copy("nvrtc", "12.9.1"), copy("nvrtc", "12.4.1", "home")
    other_major = copy("nvrtc", "13.0.1", "variable")

    answer, resolution = resolve(Facts(other_major, own, older), "nvrtc", loaded=[linker])
    assert (answer, resolution.conflicts) == (older, [])

    answer, resolution = resolve(Facts(other_major, own), "nvrtc", loaded=[linker])
    assert (answer, [conflict.kind for conflict in resolution.conflicts]) == (
        own,
        ["linker-too-old"],
    )

    answer, resolution = resolve(Facts(other_major), "nvrtc", loaded=[linker])
    assert (answer, [conflict.kind for conflict in resolution.conflicts]) == (
        other_major,
        ["mixed-majors"],
    )


@pytest.mark.parametrize(
    ("version", "where", "wins"),
    [
        ("13.0.1", "variable", False),
        ("13.5.1", "variable", True),
        ("13.5.1", "cache", False),
        ("13.2.1", "cache", True),
    ],
)
def test_what_may_displace_the_own_copy(version, where, wins):
    rival, own = copy("cudart", version, where), copy("cudart", "13.2.1")
    assert resolve(Facts(rival, own), "cudart")[0] is (rival if wins else own)


def test_picks_are_in_load_order_and_come_from_one_install():
    stray, light = copy("cublasLt", "13.0.1", "variable"), copy("cublasLt", "13.0.1", "home")
    need = Requirement(row("cublasLt"), soname=light.soname)
    cublas = copy("cublas", "13.0.1", "home", needs=(need,))
    assert resolve(Facts(stray, light, cublas), "cublas")[1].picks == [light, cublas]


@pytest.mark.parametrize("optional", [True, False])
def test_only_an_optional_need_may_go_unmet(optional):
    need = Requirement(row("nvrtc"), soname="libnvrtc.so.13", optional=optional)
    cufft = copy("cufft", "13.0.1", needs=(need,))
    assert resolve(Facts(cufft), "cufft")[1].picks == ([cufft] if optional else [])


def test_the_driver_is_picked_only_where_the_loader_would_get_a_worse_one():
    need = Requirement(
        row("cuda"), soname="libcuda.so.1", optional=True, preload_only_if_missing=True
    )
    cudart = copy("cudart", "13.0.1", needs=(need,))
    good, compat = driver("580.178.04"), driver("580.95.05", "variable")
    for first, picks in (good, [cudart]), (compat, [good, cudart]):
        facts = Facts(first, good, cudart, module="580.178.04")
        assert resolve(facts, "cudart")[1].picks == picks


def test_a_set_gets_one_major_in_every_order():
    names = "cudart", "nvrtc", "nvJitLink"
    whole = [copy(name, "12.9.1", "home") for name in names]
    facts = Facts(copy("cudart", "13.0.1"), *whole)
    for order in itertools.permutations(names):
        resolution = resolve_together(resolver(facts), [Requirement(row(name)) for name in order])
        assert (resolution.picks, resolution.conflicts) == (whole, [])


def test_a_relic_does_not_set_the_major():
    relic, current = copy("cudart", "10.1.2", "cache"), copy("nvrtc", "12.9.1", "home")
    assert resolver(Facts(relic)).release.cuda == ()
    assert resolver(Facts(relic, current), given=[relic], loaded=[relic]).release.cuda == (12,)


@pytest.mark.parametrize(
    ("linker", "feeder", "kinds"),
    [
        ("12.4.1", "12.9.1", ["linker-too-old"]),
        ("12.9.1", "12.9.86", []),
        ("12.9.1", "12.4.1", []),
        ("12", "12.9.1", []),
        ("12.9.1", "13.0.1", ["mixed-majors"]),
    ],
)
def test_a_conflict_is_the_same_from_either_side(linker, feeder, kinds):
    pair = copy("nvJitLink", linker), copy("nvrtc", feeder)
    for one, other in pair, reversed(pair):
        assert [conflict.kind for conflict in find_conflicts(one, [other])] == kinds


def test_a_candidate_does_not_change():
    candidate = copy("nvrtc", "13.0.1")
    with pytest.raises(AttributeError, match="read-only"):
        candidate.version = "12"
    assert (replace(candidate, version="12").version, candidate.version) == ("12", "13.0.1")


@pytest.mark.parametrize("bad", ["a loaded stub", "refused", "outside the root"])
def test_a_link_is_left_to_the_loader_only_where_that_gets_a_good_copy(bad):
    binary = Binary("/cublas", Image("x86_64", shared=True))
    binary.image.needed = ["libcublasLt.so.13"]
    need = Requirement(row("cublasLt"), soname="libcublasLt.so.13", needed_by=binary)
    cublas, light = copy("cublas", "13.0.1", needs=(need,)), copy("cublasLt", "13.0.1", "cache")

    def answer(settings=None, **process):
        facts = Facts(cublas, **settings or {})
        facts.find_loaders_choice, facts.can_load_without_preloading = (
            lambda need: light,
            lambda copy: True,
        )
        return resolve(facts, "cublas", **process)[0]

    troubles = {
        "a loaded stub": {"loaded": [replace(light, fault=Fault("stub", light.file))]},
        "refused": {"refused": {light.real_path: Fault("refused", light.file)}},
        "outside the root": {"settings": {"root": Setting("/wheel", "root")}},
    }
    assert (answer(), answer(**troubles[bad])) == (cublas, None)
