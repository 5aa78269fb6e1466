"""A local server with stand-ins for PyPI and for PyTorch's index, and a user's terminal."""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
import threading
import zipfile
import zlib
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from . import real
from .host import PROJECT
from .index import FOR_PLANS, INDEX
from .outside import ISOLATION

WHEEL = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
# The command, with the host's own CUDA hidden, and with the local index in place of PyTorch's.
START = f"""{ISOLATION}
import cuda_pathfinder._tool.fix.torch_builds as torch
if local := os.environ.get("TEST_TORCH_INDEXES"):
    torch.INDEXES = local
from cuda_pathfinder._tool.cli import main
raise SystemExit(main())
"""


def build_wheel(index, name, version, paths=(), requires=()):
    stem = f"{name.replace('-', '_')}-{version}"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    headers += [f"Requires-Dist: {requirement}" for requirement in requires]
    extras = set(re.findall(r'extra == "(.+?)"', "\n".join(requires)))
    headers += [f"Provides-Extra: {extra}" for extra in sorted(extras)]
    paths = dict(paths) | {
        f"{stem}.dist-info/METADATA": "\n".join([*headers, ""]).encode(),
        f"{stem}.dist-info/WHEEL": WHEEL,
    }
    rows = [f"{stem}.dist-info/RECORD,,\n"]
    (index / name).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(index / name / f"{stem}-py3-none-any.whl", "w") as archive:
        for path, data in paths.items():
            archive.writestr(path, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            rows.append(f"{path},sha256={digest},{len(data)}\n")
        archive.writestr(f"{stem}.dist-info/RECORD", "".join(rows))


def publish_onnxruntime(mirror):
    """Its two builds write the same module, as the real ones do."""
    for name in "onnxruntime", "onnxruntime-gpu":
        paths = {"onnxruntime/__init__.py": b"from .build import NAME"}
        paths["onnxruntime/build.py"] = f"NAME = {name!r}".encode()
        build_wheel(mirror.root / "simple", name, "1.32.0", paths)


def lay_out(root):
    """PyTorch's builds go under whl/, beside an old `requests`, and the rest under simple/."""
    for packages in FOR_PLANS, INDEX:
        for name, versions in packages.items():
            for version, contents in versions.items():
                build = version.partition("+")[2]
                index = root / "whl" / build if build else root / "simple"
                build_wheel(index, name, version, *contents)
    # As the real one does, this torchvision takes any build of torch, so nothing else moves it.
    build_wheel(root / "simple", "torchvision", "0.26.0", requires=["torch", "requests"])
    build_wheel(root / "simple", "requests", "2.32.0")
    for index in root.glob("whl/*"):
        build_wheel(index, "torchvision", f"0.26.0+{index.name}", requires=["torch", "requests"])
        build_wheel(index, "requests", "2.28.1")


@contextmanager
def serve(root):
    """Give the server. It answers 404 for any path that holds its `missing`."""

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=root)

        def send_head(self):
            if server.missing and server.missing in self.path:
                return self.send_error(404)
            return super().send_head()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.missing, server.root = "", root
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def read_files(root, skipped=()):
    """The mode and the contents of everything in a directory, except for some of its entries."""
    state = {}
    for top in {path.name for path in root.iterdir()}.difference(skipped):
        below = () if (root / top).is_symlink() else (root / top).rglob("*")
        for path in root / top, *below:
            contents = os.readlink(path) if path.is_symlink() else None
            if not contents and path.is_file():
                contents = zlib.crc32(path.read_bytes())
            state[str(path.relative_to(root))] = path.lstat().st_mode, contents
    return state


class Terminal:
    """One whose PATH has the installer, and no Python of the environment."""

    def __init__(self, host, *tools, mirror=None):
        self.host = host
        self.prefix, self.cwd = host.root / "my env", host.root
        (host.root / "bin").mkdir()
        for tool in tools:
            (host.root / "bin" / Path(tool).name).symlink_to(tool)
        prefixes = "PIP_", "UV_", "SSL_", "REQUESTS_", "CONDA_SSL"
        self.environ = {name: os.environ[name] for name in os.environ if name.startswith(prefixes)}
        self.environ |= {
            "HOME": os.environ["HOME"],
            "PATH": f"{host.root}/bin:/usr/bin:/bin",
            "PYTHONPATH": f"{PROJECT}:{host.root}/apps",
            "TEST_MACHINE_ROOT": str(host.root),
            "TMPDIR": str(host.root),
            "MAMBA_ROOT_PREFIX": str(real.CACHE / "mamba"),
            "PIXI_CACHE_DIR": str(real.CACHE / "pixi"),
            "POETRY_CACHE_DIR": str(real.CACHE / "poetry"),
            "POETRY_VIRTUALENVS_PATH": str(host.root / "virtualenvs"),
            "POETRY_KEYRING_ENABLED": "false",
            "PDM_CHECK_UPDATE": "false",
        }
        if mirror:
            self.environ |= dict.fromkeys(
                ("PIP_INDEX_URL", "UV_INDEX", "PDM_PYPI_URL"), f"{mirror.url}/simple"
            )
            self.environ |= {"UV_DEFAULT_INDEX": f"{mirror.url}/nothing", "PIP_FIND_LINKS": ""}
            self.environ |= {
                "PIP_CONFIG_FILE": os.devnull,
                "TEST_TORCH_INDEXES": f"{mirror.url}/whl",
            }
            for tool in "PIP", "UV", "POETRY", "PDM":
                self.environ[f"{tool}_CACHE_DIR"] = str(host.root / "cache" / tool)

    @property
    def python(self):
        return self.prefix / "bin/python"

    def run(self, *command):
        return real.call(*command, env=self.environ, cwd=self.cwd)

    def spell_doctor(self, *arguments):
        return [sys.executable, "-c", START, "doctor", "--python", self.python, *arguments]

    def doctor(self, *arguments, status=None, **more):
        """All that it and the installer print, in order."""
        more = {"env": self.environ, "cwd": self.cwd, "stdin": subprocess.DEVNULL, **more}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(self.spell_doctor(*arguments), **pipes, **more)
        assert status in (None, done.returncode), done.stdout
        return done.stdout

    def plan(self, *arguments):
        return json.loads(self.doctor("--json", *arguments))["plan"]

    def paste(self, lines):
        """As at a prompt, where a line that fails does not stop the next."""
        print(self.run("bash", "-c", "\n".join(["exec 2>&1; set -x", *lines, "true"])))

    def carry_out(self, way, *arguments, status=0):
        """Paste the plan or run --fix, and give the text that holds the commands."""
        if way == "fix":
            return self.doctor("--fix", "--yes", *arguments, status=status)
        self.paste(plan := self.plan(*arguments))
        return "\n".join(plan)

    def list_versions(self):
        names = (path.name for path in real.site_of(self.prefix).glob("*.dist-info"))
        return dict(name.removesuffix(".dist-info").lower().split("-") for name in names)

    def read_files(self):
        """Every file of the environment and of its project."""
        is_a_project = self.cwd != self.host.root
        return read_files(self.prefix), is_a_project and read_files(self.cwd, [".venv", ".pixi"])

    def read_state(self):
        """What is installed, whether the hooks are, and the project's files."""
        records = sorted(path.name for path in self.prefix.glob("conda-meta/*.json"))
        hooks = [path.name for path in real.site_of(self.prefix).glob("*pathfinder*.pth")]
        files = [
            *self.cwd.glob("**/pyproject.toml"),
            *self.cwd.glob("*.toml"),
            *self.cwd.glob("*.lock"),
        ]
        own = {path: path.read_text() for path in files if self.prefix not in path.parents}
        return self.list_versions(), records, hooks, own
