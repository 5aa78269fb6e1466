"""What a library needs, and whether the machine has it."""

from __future__ import annotations

from .. import _catalog
from .candidate import Candidate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._catalog import Artifact
    from .._formats import Image
    from .inventory import Inventory

# Every Linux that runs Python has these.
C_RUNTIME = ("ld-", "ld64.", "libc.", "libdl.", "libm.", "libpthread.", "librt.", "libutil.", "libgcc_s.", "libstdc++.")


def link(candidate: Candidate, image: Image, inventory: Inventory) -> str | None:
    """Fill in what must be loaded before the candidate. Say why not, if something required cannot be had."""
    windows = inventory.machine.windows
    needs: dict[Artifact, str | None] = {_catalog.lookup(name): None for name in candidate.artifact.needs}
    for name in image.needed:
        if artifact := _catalog.library_of(name, windows):
            needs[artifact] = name
    if candidate.artifact.name == "nvrtc":
        builtins = needs[_catalog.lookup("nvrtc-builtins")] = _builtins_name(candidate, image, inventory)
        if builtins and image.rpath == ["$ORIGIN"]:
            paths = [f"{candidate.place.directory}/{builtins}", *inventory.system_loader.paths_of(builtins, [])]
            candidate.finds_builtins = len(set(map(inventory.disk.identity, paths))) == 1
    needs.pop(candidate.artifact, None)
    candidate.needs = tuple(needs.items())
    if candidate.place.found_via == "already-loaded":
        return None
    for artifact, soname in candidate.needs:
        if soname and (reason := _lacks(artifact, soname, candidate, inventory)):
            return f"it needs {soname}, {reason}"
    if windows or not foreign_needs(image):
        return None
    from .foreign import lacks

    return lacks(candidate.file, image, inventory, {candidate.soname})


def _builtins_name(nvrtc: Candidate, image: Image, inventory: Inventory) -> str | None:
    """nvrtc opens the builtins of its own release by bare name, at its first compile."""
    builtins = _catalog.lookup("nvrtc-builtins")
    if len(nvrtc.cuda) < 2 or not (image.opens_libraries or inventory.files_in(nvrtc.place.directory, builtins)):
        return None
    major, minor = nvrtc.cuda
    return (
        f"nvrtc-builtins64_{major}{minor}.dll" if inventory.machine.windows else f"libnvrtc-builtins.so.{major}.{minor}"
    )


def has_soname(candidate: Candidate, soname: str) -> bool:
    return soname.lower() in (candidate.soname.lower(), candidate.name.lower())


def _lacks(artifact: Artifact, soname: str, parent: Candidate, inventory: Inventory) -> str | None:
    pin = inventory.settings.pins.get(artifact)
    broken = None
    for entries in (
        [] if pin or artifact.of_driver else inventory.offers(parent, artifact),
        inventory.entries(artifact),
    ):
        for copy in entries:
            if isinstance(copy, Candidate) and has_soname(copy, soname):
                if not copy.problem:
                    return None
                broken = broken or f"and {copy.path} cannot be used: {copy.problem}"
    if pin and not any(isinstance(copy, Candidate) and not copy.problem for copy in inventory.entries(artifact)):
        from .._errors import ConfigError

        raise ConfigError(f"{pin[1]} is {pin[0]!r}, which gives no usable {artifact.name} for {parent.artifact.name}")
    return broken or (f"but {pin[1]} names another release" if pin else "which is missing")


def foreign_needs(image: Image) -> list[str]:
    return [name for name in image.needed if not name.startswith(C_RUNTIME) and not _catalog.library_of(name, False)]
