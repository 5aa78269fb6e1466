"""A Target as it would be after a fix, as the ordinary search sees it."""

import pytest
from support.host import write
from support.index import TORCH, Environment

from cuda_pathfinder._catalog import row
from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._catalog.packages import MAJORS
from cuda_pathfinder._model import Commitments, Settings
from cuda_pathfinder._resolve import Resolver
from cuda_pathfinder._search import Inventory
from cuda_pathfinder._search.strategies import DEFAULT_ORDER
from cuda_pathfinder._tool.fix.availability import is_made
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.fix.overlay import apply_packages
from cuda_pathfinder._tool.resolved_set import ResolvedSet
from cuda_pathfinder.integrations.metadata import metadata_of
from cuda_pathfinder.integrations.variants import with_files


def with_packages(target, fixes):
    return with_files(target, apply_packages(target, fixes))


def fix(action, name, specifier="", **more):
    return Fix(action, (Wanted(name, specifier),), **more)


def search(target):
    return ResolvedSet(Resolver(Inventory(target, Settings(DEFAULT_ORDER)), Commitments()))


def after(host, *fixes):
    return search(with_packages(host.target(), fixes))


@pytest.mark.parametrize("system", ["linux", "win32"])
@pytest.mark.parametrize("major", MAJORS)
def test_the_search_finds_all_that_the_catalogues_wheels_have(host, major, system):
    host.system = system
    made = [artifact for artifact in ARTIFACTS if is_made(artifact, (major,), host.arch)]
    made = [artifact for artifact in made if system == "linux" or not artifact.linux_only]
    wheels = {artifact: artifact.package.wheel_for((major, 9)) for artifact in made}
    wheels = {artifact: name for artifact, name in wheels.items() if name}
    chosen = after(host, *(fix("install", name) for name in set(wheels.values()))).chosen
    assert [artifact.name for artifact in wheels if artifact not in chosen] == []
    assert {copy.major for copy in chosen.values()} <= {major, None}
    assert not host.site.exists()


@pytest.mark.parametrize(
    ("specifier", "release"),
    [("", (12, 9)), ("==12.4.127", (12, 4)), ("==12.1.*", (12, 1)), (">=12.2,<12.8", (12, 6))],
)
def test_a_wheel_comes_in_the_newest_release_that_is_allowed(host, specifier, release):
    nvrtc = after(host, fix("install", "nvidia-cuda-nvrtc-cu12", specifier)).get("nvrtc")
    assert (nvrtc.package, nvrtc.cuda) == ("nvidia-cuda-nvrtc-cu12", release)


def test_a_wheel_is_replaced_only_if_its_version_will_not_do(host):
    Environment(host).install("nvidia-nvjitlink==13.0.88")
    assert after(host, fix("install", "nvidia-nvjitlink")).get("nvJitLink").version == "13.0.88"
    assert after(host, fix("install", "nvidia-nvjitlink", ">13.1")).get("nvJitLink").cuda == (13, 5)


def test_a_removed_wheel_is_gone_from_the_overlay_alone(host):
    Environment(host).install("nvidia-cuda-nvrtc", "nvidia-cublas")
    target = host.target()
    changed = with_packages(target, [fix("remove", "nvidia-cuda-nvrtc")])
    assert list(changed.distributions.by_name) == ["nvidia-cublas"]
    assert search(changed).get("cublas")
    assert not search(changed).get("nvrtc")
    assert search(target).get("nvrtc")


def test_a_reinstall_brings_back_what_a_removal_took_along(host):
    Environment(host).install("nvidia-nccl-cu13", "nvidia-nccl-cu12")
    removal = fix("remove", "nvidia-nccl-cu12")
    assert not after(host, removal).get("nccl")
    assert after(host, removal, fix("reinstall", "nvidia-nccl-cu13")).get("nccl").cuda == (13,)


def test_a_reinstall_makes_only_the_damaged_file_anew(host):
    Environment(host).install("nvidia-cublas")
    write(host.site / "nvidia/cu13/lib/libcublasLt.so.13", b"damaged")
    assert not after(host).get("cublas")
    cublas = after(host, fix("reinstall", "nvidia-cublas")).get("cublas")
    assert "libcublasLt.so.13" in cublas.binary.image.needed


def test_wheels_behind_a_link_are_changed_too(host):
    Environment(host).install("nvidia-cuda-nvrtc==13.0.88")
    (host.root / "link").symlink_to(host.site)
    host.path[:] = [str(host.root / "link")]
    assert after(host, fix("install", "nvidia-cuda-nvrtc", "==13.2.*")).get("nvrtc").cuda == (13, 2)


def test_nothing_is_known_of_a_planned_framework_but_its_version(host):
    Environment(host).install(f"torch=={TORCH[12]}")
    target = with_packages(host.target(), [fix("install", "torch", "==2.11.0+cu130")])
    torch = target.distributions.by_name["torch"]
    assert torch.version == "2.11.0+cu130"
    assert (metadata_of(target).requirements(torch), metadata_of(target).record(torch)) == (
        [],
        None,
    )
    assert target.fs.names(str(host.site / "torch")) == []


def test_a_conda_package_comes_in_the_environments_release(host):
    host.conda(host.prefix, "12.4.127", ["nvrtc"])
    chosen = after(host, fix("install", "libnvjitlink", source="conda", release=(12,))).chosen
    linker = chosen[row("nvJitLink")]
    assert (linker.package, linker.cuda) == ("libnvjitlink", (12, 4))


@pytest.mark.parametrize(
    ("name", "specifier", "soname"),
    [("cudnn", "==8.*", "libcudnn.so.8"), ("nvtx", "<12.9", "libnvToolsExt.so.1")],
)
def test_an_older_wheel_has_its_older_soname(host, name, specifier, soname):
    assert after(host, fix("install", f"nvidia-{name}-cu12", specifier)).get(name).name == soname
