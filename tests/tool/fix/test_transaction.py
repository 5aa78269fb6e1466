"""A transaction puts back exactly what an installer can change, and nothing else."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys

import pytest
from support.host import write
from support.mirror import read_files
from support.outside import SITE, bare_venv

from cuda_pathfinder import PathfinderError
from cuda_pathfinder._model import LoaderPaths
from cuda_pathfinder._target import Interpreter, Target
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.fix.transaction import find_unfinished_fix, open_transaction

AS_IT_WAS = "the environment was put back as it was"
PLAN = [Fix("install", (Wanted("new-build"),))]
MANIFEST = '[project]\nname = "app"\ndependencies = [\n    "new-build==1",  # why\n    "b",\n]\n'
WORKSPACE = '\n[tool.uv.workspace]\nmembers = ["libs/*"]\n'


@pytest.fixture(autouse=True)
def keep_writing_bytecode(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)


def make_target(prefix, python=None, **environ):
    python = str(python or prefix / "bin/python")
    facts = python, sys.version_info[:3], [str(prefix)], [str(prefix / SITE)], "linux", "x86_64"
    return Target(Interpreter(*facts), environ, LoaderPaths())


def install(site, name, version, *paths):
    """As installers do, it replaces each file and writes into none."""
    record = f"{name}-{version}.dist-info/RECORD"
    for path in paths:
        file = site / os.path.normpath(site / path)
        file.unlink(missing_ok=True)
        write(file, f"{name} {version}")
    write(site / record, "".join(f"{path},,\n" for path in (*paths, record)))


def make_environment(prefix):
    site = bare_venv(prefix) / SITE
    install(site, "old", "1", "old/a.py", "old/lib/b.so", "../../../bin/old", "../../../etc/old")
    write(site / "old/__pycache__/a.pyc", "bytecode")
    write(site / "easy-install.pth", "/somewhere\n")
    (site / "old/empty").mkdir(mode=0o750)
    (site / "old/link").symlink_to("nowhere")
    (prefix / "lib64").symlink_to("lib")
    return prefix


def make_project(root):
    write(root / "pyproject.toml", MANIFEST + WORKSPACE)
    write(root / "libs/a/pyproject.toml", MANIFEST.replace("app", "member"))
    write(root / "uv.lock", "old")
    return make_environment(root / ".venv")


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def change_the_pin(manifest):
    manifest.write_text(manifest.read_text().replace("==1", ">=2"))


def list_changes(prefix):
    """Every kind of change that an installer makes."""
    site, project = prefix / SITE, prefix.parent
    return [
        lambda: install(site, "new", "2", "new/a.py", "old/a.py", "../../../bin/old"),
        lambda: install(site, "data", "2", "../../../share/data/a"),
        lambda: (site / "old/lib/b.so").exists() and (site / "old/lib/b.so").chmod(0o700),
        lambda: shutil.rmtree(site / "old/lib") or (site / "old/lib").symlink_to(project / "libs"),
        lambda: shutil.rmtree(site / "old-1.dist-info"),
        lambda: shutil.rmtree(site / "old/__pycache__"),
        lambda: (site / "old/empty").rmdir(),
        lambda: (site / "old/link").unlink() or write(site / "old/link/file"),
        lambda: (prefix / "etc/old").unlink(),
        lambda: append(site / "easy-install.pth", "/elsewhere\n"),
        lambda: append(prefix / "pyvenv.cfg", "prompt = new\n"),
        lambda: append(project / "uv.lock", "new"),
        lambda: change_the_pin(project / "pyproject.toml"),
        lambda: change_the_pin(project / "libs/a/pyproject.toml"),
    ]


def undo_after(target, change, plan=PLAN):
    """Save, change, and leave without a commit. The result is what the user is told."""
    told = []
    with open_transaction(target, told.append) as transaction:
        transaction.save(target, plan)
        change()
    return "".join(told)


def run_in_a_fork(work, number=0, at_event=0):
    """Run a function, send it a signal at its nth operation on files, and count those."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):

        def count(event, arguments):
            if event == "open" or event.startswith(("os.", "shutil.")):
                events.append(os.write(writer, b"."))
                if len(events) == at_event:
                    signal.raise_signal(number)

        events = []
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(count)
        try:
            work()
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        total = len(pipe.read())
    os.waitpid(pid, 0)
    return total


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("seed", range(30))
def test_a_fix_that_is_interrupted_anywhere_happens_whole_or_not_at_all(tmp_path, seed):
    choose, root = random.Random(seed), tmp_path / "app"
    order = choose.sample(range(14), choose.randint(4, 14))
    is_kept = choose.random() < 0.3

    def fix():
        with open_transaction(target, print) as transaction:
            transaction.save(target, PLAN)
            for position in order:
                list_changes(prefix)[position]()
            if is_kept:
                transaction.commit()

    def recover():
        with open_transaction(target, print) as transaction:
            transaction.undo()

    target = make_target(prefix := make_project(root))
    before, events = read_files(root), run_in_a_fork(fix)
    after = read_files(root)
    assert (after != before) == is_kept
    shutil.rmtree(root)
    make_project(root)

    number = choose.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
    run_in_a_fork(fix, number, choose.randint(events // 4, events))
    if number == signal.SIGKILL:
        run_in_a_fork(recover, number, choose.randint(1, 150))
        recover()
    assert read_files(root) in (before, after)


@pytest.mark.parametrize("has_links", [True, False])
def test_an_environment_that_was_rebuilt_comes_back(tmp_path, monkeypatch, has_links):
    prefix = make_project(tmp_path)
    before = read_files(tmp_path)
    if not has_links:
        monkeypatch.setattr(os, "link", lambda *_: fail(errno.EPERM))
    assert undo_after(make_target(prefix), lambda: shutil.rmtree(prefix) or bare_venv(prefix))
    assert read_files(tmp_path) == before


def fail(number):
    raise OSError(number, os.strerror(number))


def test_with_no_links_and_no_room_it_stops_before_any_change(tmp_path, monkeypatch):
    prefix = make_project(tmp_path)
    before = read_files(tmp_path)
    monkeypatch.setattr(os, "link", lambda *_: fail(errno.EPERM))
    monkeypatch.setattr(os, "fsync", lambda *_: fail(errno.ENOSPC))
    with pytest.raises(PathfinderError, match=r"No space left.*Nothing was changed"):
        undo_after(make_target(prefix), lambda: shutil.rmtree(prefix))
    assert read_files(tmp_path) == before


def test_a_file_that_was_written_in_place_is_not_said_to_be_as_it_was(tmp_path):
    file = make_environment(tmp_path) / SITE / "old/a.py"
    told = undo_after(make_target(tmp_path), lambda: append(file, "more"))
    assert AS_IT_WAS not in told
    assert f"{file} was written in place" in told


def assert_only_the_installers_changes_go(target, root, installer, user, plan=PLAN):
    """`user` makes changes that can be made twice, the first time only to learn their result."""
    shutil.copytree(root, root.with_name("expected"), symlinks=True)
    user(root.with_name("expected"))
    assert undo_after(target, lambda: (installer(), user(root)), plan) == AS_IT_WAS
    assert read_files(root) == read_files(root.with_name("expected"))


def test_a_project_that_is_its_own_environment_keeps_the_users_work(tmp_path):
    root = make_environment(tmp_path / "app")
    for name in "train.py", "bin/deploy", "bin/new", "lib/mine.py":
        write(root / name, "the user's")

    def user(root):
        for name in "train.py", "bin/deploy", "bin/other", "lib/mine.py", "results.csv":
            append(root / name, "edited")

    def installer():
        install(root / SITE, "new", "2", "../../../bin/new", "../../../share/man/new.1", "new.py")

    assert_only_the_installers_changes_go(make_target(root), root, installer, user)


def test_a_conda_base_keeps_its_other_environments_and_its_cache(tmp_path):
    root = make_environment(tmp_path / "conda")
    write(root / "conda-meta/history", "==> 1 <==\n")
    write(root / "conda-meta/a-1-0.json", json.dumps({"files": ["pkgs/urls", "ssl/cert"]}))
    write(root / "pkgs/urls")
    write(root / "ssl/cert")

    def user(root):
        for name in "envs/other/bin/python", "pkgs/b/file", "etc/profile.d/mine.sh", ".condarc":
            write(root / name)

    def installer():
        append(root / "conda-meta/history", "==> 2 <==\n")
        (root / "ssl/cert").unlink()
        write(root / "targets/half/linked")
        write(root / "conda-meta/b-1-0.json", json.dumps({"files": ["nsight/ui", "etc/b.sh"]}))
        write(root / "nsight/ui")
        write(root / "etc/b.sh")

    assert_only_the_installers_changes_go(make_target(root), root, installer, user)


def test_a_target_directory_keeps_the_code_that_lies_beside_the_packages(tmp_path):
    target, root = make_target(make_environment(tmp_path / "env")), tmp_path / "lambda"
    install(root, "nvidia_a", "1", "nvidia/a.so")
    write(root / "handler.py")

    def installer():
        shutil.rmtree(root / "nvidia")
        install(root, "nvidia_a", "2", "nvidia/b.so")

    def user(root):
        append(root / "handler.py", "edited")

    plan = [Fix("reinstall", (Wanted("nvidia-a"),), target=str(root))]
    assert_only_the_installers_changes_go(target, root, installer, user, plan)


def test_the_user_site_is_restored_and_the_rest_of_its_base_is_left(tmp_path):
    prefix, base = make_environment(tmp_path / "env"), tmp_path / "local"
    write(prefix / "pyvenv.cfg", (prefix / "pyvenv.cfg").read_text().replace("false", "true"))
    write(base / "bin/mine")

    def installer():
        install(base / SITE, "new", "2", "new.py", "../../../bin/new")

    def user(root):
        write(root / "share/notes")

    target = make_target(prefix, PYTHONUSERBASE=str(base))
    assert_only_the_installers_changes_go(target, base, installer, user)


def test_a_package_that_was_moved_to_another_disk_behind_a_link_is_restored(tmp_path):
    site = make_environment(tmp_path / "env") / SITE
    (site / "old").rename(tmp_path / "disk")
    (site / "old").symlink_to(tmp_path / "disk")
    before = read_files(tmp_path)
    undo_after(make_target(tmp_path / "env"), lambda: install(site, "x", "2", "old/a.py", "old/c"))
    assert read_files(tmp_path) == before


def test_a_lock_file_that_is_new_is_removed(tmp_path):
    prefix, manifest = make_environment(tmp_path / "env"), write(tmp_path / "pixi.toml")
    record = {"manifest_path": str(manifest), "environment_name": "default"}
    write(prefix / "conda-meta/pixi", json.dumps(record))
    assert undo_after(make_target(prefix), lambda: write(tmp_path / "pixi.lock")) == AS_IT_WAS
    assert not (tmp_path / "pixi.lock").exists()


def kill_after(target, change):
    run_in_a_fork(lambda: undo_after(target, lambda: (change(), os._exit(9))))


def recover(target):
    told = []
    with open_transaction(target, told.append) as transaction:
        transaction.undo()
    return "".join(told)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
class TestAfterAKill:
    def test_an_edit_of_the_manifest_stays_and_the_fixs_edits_go(self, tmp_path):
        target = make_target(make_project(tmp_path), UV_DEFAULT_INDEX="https://index.test")
        manifest, edit = tmp_path / "pyproject.toml", "\n[tool.ruff]\nline-length = 4242\n"
        index = '\n[[tool.uv.index]]\nurl = "https://index.test"\ndefault = true\n'
        kill_after(target, lambda: (change_the_pin(manifest), append(manifest, index)))
        append(manifest, edit)
        assert find_unfinished_fix(target)
        assert "later edits" in recover(target)
        assert manifest.read_text() == MANIFEST + WORKSPACE + edit
        assert not find_unfinished_fix(target)

    @pytest.mark.parametrize(
        ("old", "new"),
        [('"b"', '"mine"'), ('2",', '2", "mine",'), ("# why", "# new-build 3 is too slow")],
    )
    def test_an_edit_that_cannot_be_told_apart_is_kept_in_a_copy(self, tmp_path, old, new):
        target, manifest = make_target(make_project(tmp_path)), tmp_path / "pyproject.toml"
        kill_after(target, lambda: change_the_pin(manifest))
        edited = write(manifest, manifest.read_text().replace(old, new)).read_text()
        assert "pyproject.toml.before-undo" in recover(target)
        assert manifest.read_text() == MANIFEST + WORKSPACE
        assert (tmp_path / "pyproject.toml.before-undo").read_text() == edited

    def test_a_requirement_that_was_moved_to_another_list_stays_there(self, tmp_path):
        target, manifest = make_target(make_project(tmp_path)), tmp_path / "pyproject.toml"
        append(manifest, '[dependency-groups]\ndev = ["c"]\ndocs = []\n')
        moved = manifest.read_text().replace('["c"]\ndocs = []', '[]\ndocs = ["c"]')
        kill_after(target, list)
        write(manifest, moved)
        assert AS_IT_WAS not in recover(target)
        assert manifest.read_text() == moved

    @pytest.mark.parametrize("percent", [30, 45, 60])
    def test_a_signal_does_not_cut_the_recovery_short(self, tmp_path, percent):
        target = make_target(prefix := make_environment(tmp_path))
        before = read_files(tmp_path)
        kill_after(target, lambda: shutil.rmtree(prefix / SITE / "old"))
        events = run_in_a_fork(lambda: recover(target))
        kill_after(target, lambda: shutil.rmtree(prefix / SITE / "old"))
        run_in_a_fork(lambda: recover(target), signal.SIGTERM, events * percent // 100)
        assert read_files(tmp_path) == before

    def test_the_manifest_holds_an_edit_at_every_moment_of_the_recovery(self, tmp_path):
        target, manifest = make_target(make_project(tmp_path)), tmp_path / "pyproject.toml"
        kill_after(target, lambda: change_the_pin(manifest))
        append(manifest, edit := "\n[tool.ruff]\nline-length = 4242\n")
        contents = set()
        sys.setprofile(lambda *event: contents.add(manifest.read_text()))
        try:
            recover(target)
        finally:
            sys.setprofile(None)
        assert MANIFEST + WORKSPACE + edit in contents
        assert all(edit in text for text in contents)

    def test_a_copy_of_the_environment_does_not_restore_the_original(self, tmp_path):
        prefix = make_environment(tmp_path / "env")
        kill_after(make_target(prefix), lambda: write(prefix / SITE / "new.py"))
        subprocess.run(["cp", "-a", prefix, tmp_path / "copy"], check=True)
        with pytest.raises(PathfinderError, match="moved or copied"):
            recover(make_target(tmp_path / "copy"))
        assert (prefix / SITE / "new.py").exists()

    def test_the_state_of_a_later_release_is_left_alone(self, tmp_path):
        target = make_target(make_environment(tmp_path))
        kill_after(target, list)
        journal = write(find_unfinished_fix(target) / "journal.json", '{"version": 2}')
        with pytest.raises(PathfinderError, match="a later release"):
            recover(target)
        assert journal.exists()
