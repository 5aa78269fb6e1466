"""The rules and the chooser, on plain values. No file is made or read."""

import itertools

import pytest

from cuda_pathfinder._catalog.artifacts import row
from cuda_pathfinder._choice.chooser import Chooser
from cuda_pathfinder._choice.clashes import clashes
from cuda_pathfinder._choice.situation import Situation
from cuda_pathfinder._formats.image import Image
from cuda_pathfinder._model import (
    Binary,
    Build,
    Candidate,
    Commitments,
    Fault,
    Need,
    Origin,
    Setting,
    Settings,
    changed,
)
from cuda_pathfinder._search.strategies import DEFAULT_ORDER
from cuda_pathfinder._versions import parse

ORIGINS = {
    "variable": Origin("system-loader", "variable", "LD_LIBRARY_PATH"),
    "cache": Origin("system-loader", "cache", default=True),
    "wheel": Origin("site-packages", "wheel", own=True),
    "home": Origin("CUDA_HOME", "variable", "CUDA_HOME"),
}


def copy(name, version, where="wheel", **fields):
    artifact, numbers = row(name), parse(version)
    file = f"/{where}-{version}/{name}"
    usual = {"soname": f"lib{artifact.file}.so.{version.partition('.')[0]}", "cuda": numbers[:2]}
    fields = {"version": version, "numbers": numbers, "install": where, **usual, **fields}
    return Candidate(artifact, ORIGINS[where], file, file, **fields)


def driver(version, where="cache", **fields):
    return copy("cuda", version, where, soname="libcuda.so.1", cuda=(), **fields)


class Facts:
    """A machine that is a list of copies, in search order."""

    def __init__(self, *copies, installed=None, module="", **settings):
        self.all, self.installed, self.module = copies, installed or {}, module
        self.settings = Settings(DEFAULT_ORDER, **settings)
        self.handed_over = []

    def order(self, artifact):
        return DEFAULT_ORDER

    def copies(self, artifact, *, strategy=None, major=None, on_path=True):
        for each in self.all:
            if each.artifact is artifact and strategy in (None, each.origin.strategy):
                self.handed_over.append(each)
                yield each

    def beside(self, anchor, artifact):
        return (each for each in self.copies(artifact) if each.install == anchor.install)

    def loader_gives(self, need):
        return next(self.copies(need.artifact, strategy="system-loader"), None)

    def loads_unaided(self, copy):
        return False

    def build_of(self, consumer, imported):
        major = None if imported else self.installed.get(consumer.module)
        return major and Build(consumer, (major,))

    def wheel_majors(self):
        return [each.major for each in self.all if each.origin.own and each.major]

    def conda_release(self):
        return ()

    def kernel_module(self):
        return self.module

    def wsl_directory(self, artifact):
        return None


def chooser(facts, **process):
    return Chooser(Situation(facts, Commitments(**process), probe=None))


def choose(facts, name, need=None, **process):
    """The answer, and the whole choice."""
    need = Need(row(name), **need or {})
    choice = chooser(facts, **process).choose(need)
    return choice.answers.get(need), choice


def grounds(choice):
    (rejections,) = choice.rejections.values()
    return [objection.ground for _, objection in rejections]


def test_the_first_copy_wins_and_no_later_one_is_looked_at():
    first, second = copy("cudart", "13.0.1", "variable"), copy("cudart", "13.0.2", "home")
    facts = Facts(first, second, installed={"torch": 13})
    assert choose(facts, "cudart")[0] is first
    assert second not in facts.handed_over


def test_a_requirement_is_never_given_up():
    broken = copy("cudart", "12.9.1", "variable", fault=Fault("truncated", "x"))
    refused, other = copy("cudart", "12.8.1", "home"), copy("cudart", "13.0.1")
    refusals = {refused.real: Fault("refused", refused.file)}
    facts = Facts(broken, refused, other)
    answer, choice = choose(facts, "cudart", {"cuda": (12,)}, refused=refusals)
    assert (answer, choice.picks) == (None, [])
    assert grounds(choice) == ["unusable", "unusable", "other-release"]


def test_a_loaded_copy_shuts_out_the_others_of_its_soname():
    loaded, newer = copy("cudart", "12.4.1", "home"), copy("cudart", "12.9.1")
    _, choice = choose(Facts(newer), "cudart", {"cuda": (12, 9)}, loaded=[loaded])
    assert grounds(choice) == ["other-release", "soname-taken"]


def test_the_consumers_major_beats_the_order():
    new, old = copy("cudart", "13.0.1", "variable"), copy("cudart", "12.9.1", "home")
    answer, choice = choose(Facts(new, old, installed={"torch": 12}), "cudart")
    assert (answer, choice.release.cuda, choice.release.witness) == (old, (12,), "installed")
    assert (
        choose(Facts(new, old, installed={"torch": 12}, policy="first-found"), "cudart")[0] is new
    )


def test_the_own_copy_is_given_up_before_the_linker_and_the_linker_before_the_major():
    linker = copy("nvJitLink", "12.4.1")
    own, older = copy("nvrtc", "12.9.1"), copy("nvrtc", "12.4.1", "home")
    other_major = copy("nvrtc", "13.0.1", "variable")

    answer, choice = choose(Facts(other_major, own, older), "nvrtc", loaded=[linker])
    assert (answer, choice.clashes) == (older, [])

    answer, choice = choose(Facts(other_major, own), "nvrtc", loaded=[linker])
    assert (answer, [clash.kind for clash in choice.clashes]) == (own, ["linker-too-old"])

    answer, choice = choose(Facts(other_major), "nvrtc", loaded=[linker])
    assert (answer, [clash.kind for clash in choice.clashes]) == (other_major, ["mixed-majors"])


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
    assert choose(Facts(rival, own), "cudart")[0] is (rival if wins else own)


def test_picks_are_in_load_order_and_come_from_one_install():
    stray, light = copy("cublasLt", "13.0.1", "variable"), copy("cublasLt", "13.0.1", "home")
    need = Need(row("cublasLt"), soname=light.soname)
    cublas = copy("cublas", "13.0.1", "home", needs=(need,))
    assert choose(Facts(stray, light, cublas), "cublas")[1].picks == [light, cublas]


@pytest.mark.parametrize("optional", [True, False])
def test_only_an_optional_need_may_go_unmet(optional):
    need = Need(row("nvrtc"), soname="libnvrtc.so.13", optional=optional)
    cufft = copy("cufft", "13.0.1", needs=(need,))
    assert choose(Facts(cufft), "cufft")[1].picks == ([cufft] if optional else [])


def test_the_driver_is_picked_only_where_the_loader_would_get_a_worse_one():
    need = Need(row("cuda"), soname="libcuda.so.1", optional=True, unaided=True)
    cudart = copy("cudart", "13.0.1", needs=(need,))
    good, compat = driver("580.178.04"), driver("580.95.05", "variable")
    for first, picks in (good, [cudart]), (compat, [good, cudart]):
        facts = Facts(first, good, cudart, module="580.178.04")
        assert choose(facts, "cudart")[1].picks == picks


def test_a_set_gets_one_major_in_every_order():
    names = "cudart", "nvrtc", "nvJitLink"
    whole = [copy(name, "12.9.1", "home") for name in names]
    facts = Facts(copy("cudart", "13.0.1"), *whole)
    for order in itertools.permutations(names):
        choice = chooser(facts).choose_all([Need(row(name)) for name in order])
        assert (choice.picks, choice.clashes) == (whole, [])


def test_a_relic_does_not_set_the_major():
    relic, current = copy("cudart", "10.1.2", "cache"), copy("nvrtc", "12.9.1", "home")
    assert chooser(Facts(relic)).release.cuda == ()
    assert chooser(Facts(relic, current), given=[relic], loaded=[relic]).release.cuda == (12,)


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
def test_a_clash_is_the_same_from_either_side(linker, feeder, kinds):
    pair = copy("nvJitLink", linker), copy("nvrtc", feeder)
    for one, other in pair, reversed(pair):
        assert [clash.kind for clash in clashes(one, [other])] == kinds


def test_a_candidate_does_not_change():
    candidate = copy("nvrtc", "13.0.1")
    with pytest.raises(AttributeError, match="read-only"):
        candidate.version = "12"
    assert (changed(candidate, version="12").version, candidate.version) == ("12", "13.0.1")


@pytest.mark.parametrize("bad", ["a loaded stub", "refused", "outside the root"])
def test_a_link_is_left_to_the_loader_only_where_that_gets_a_good_copy(bad):
    binary = Binary("/cublas", Image("x86_64", shared=True))
    binary.image.needed = ["libcublasLt.so.13"]
    need = Need(row("cublasLt"), soname="libcublasLt.so.13", by=binary)
    cublas, light = copy("cublas", "13.0.1", needs=(need,)), copy("cublasLt", "13.0.1", "cache")

    def answer(settings=None, **process):
        facts = Facts(cublas, **settings or {})
        facts.loader_gives, facts.loads_unaided = lambda need: light, lambda copy: True
        return choose(facts, "cublas", **process)[0]

    troubles = {
        "a loaded stub": {"loaded": [changed(light, fault=Fault("stub", light.file))]},
        "refused": {"refused": {light.real: Fault("refused", light.file)}},
        "outside the root": {"settings": {"root": Setting("/wheel", "root")}},
    }
    assert (answer(), answer(**troubles[bad])) == (cublas, None)
