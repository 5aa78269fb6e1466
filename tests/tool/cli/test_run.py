"""`run` takes any command."""

import os
import signal
import subprocess
from unittest.mock import ANY

import pytest
from support import files, real
from support.programs import needs

ACTIVE = "import sys; print(any(hasattr(h, 'cuda_pathfinder_stand_in') for h in sys.meta_path))"


@pytest.mark.parametrize(
    "word", ["tool", "bin/tool", "script", "folder", "./wrapper.sh", "tool.py", "bare"]
)
def test_a_command_and_its_python_children_have_the_hooks(host, word):
    host.write("bin/tool", f"#!{host.python}\n{ACTIVE}")
    host.write("bin/tool.py", f"#!{host.python}\n{ACTIVE}")
    host.write("bin/bare", "exec tool")
    host.write("script", ACTIVE).chmod(0o644)
    host.write("folder/__main__.py", ACTIVE)
    host.write("wrapper.sh", "#!/bin/sh\nexec tool")
    (host.root / "tool").mkdir()  # as a project has a directory named for its command
    assert host.cli("run", word).stdout == "True\n"


def test_python_is_a_command_even_if_its_environment_is_not_activated(host):
    assert host.cli("run", "python", "-c", ACTIVE).stdout == "True\n"
    assert "run cannot work with -I" in host.cli("run", "python", "-I", "x.py", status=2).stderr


def test_status_arguments_and_signals_are_the_commands_own(host):
    done = host.cli("run", "/bin/sh", "-c", 'echo "$@"; exit 7', "sh", "a b", "--json", status=7)
    assert done.stdout == "a b --json\n"
    host.cli("run", "/bin/sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
    host.cli("run", "/bin/sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE)


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "POSIX"}, {"LC_CTYPE": "C.UTF-8"}])
def test_the_command_gets_no_variable_but_pythonpath(host, locale):
    environ = {**host.child_environ(), **locale}
    del environ["LC_ALL"]
    lines = host.cli("run", "/usr/bin/env", env=environ).stdout.splitlines()
    assert dict(line.split("=", 1) for line in lines) == environ | {"PYTHONPATH": ANY}


def test_a_command_that_is_not_there(host):
    assert "nothing: no such file or command" in host.cli("run", "nothing", status=127).stderr
    assert "can't open file" in host.cli("run", "nothing.py", status=2).stderr
    host.write("unmarked", files.elf("")).chmod(0o644)
    assert "Permission denied" in host.cli("run", "./unmarked", status=126).stderr
    host.write("orphan", "#!/nowhere/sh\n")
    assert "interpreter does not exist" in host.cli("run", "./orphan", status=126).stderr
    assert "no __main__.py" in host.cli("run", host.root, status=126).stderr


@pytest.fixture
def native(host):
    """It prints its loader path, and exits with what the driver that cuBLAS would open says."""
    host.wheels("14.0.1", ["cublas", "nvrtc"])
    source = host.write("main.c", """
        #include <dlfcn.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
            puts(getenv("LD_LIBRARY_PATH") ?: "");
            return ((int (*)(int))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))(0);
        }
    """)  # fmt: skip
    empty = host.root / "empty.so"
    real.call("gcc", "-shared", "-Wl,-soname,libcublas.so.14", "-xc", os.devnull, "-o", empty)
    real.call("gcc", source, "-Wl,--no-as-needed", empty, "-ldl", "-o", host.root / "native")
    host.driver("700.10", release=15000)
    host.use_own_tmp()
    host.set(HOME="/nonexistent")
    return host


@pytest.mark.system
def test_a_native_program_gets_links_to_just_what_it_needs(native):
    stubs = native.write("stubs/libcuda.so.1", files.stub_driver()).parent
    native.set(LD_LIBRARY_PATH=stubs)
    assert subprocess.run([native.root / "native"], env=native.environ).returncode == 127
    links, driver, rest = native.cli("run", "./native", status=100).stdout.strip().split(":")
    assert sorted(os.listdir(links)) == ["libcublas.so.14", "libcublasLt.so.14"]
    assert (sorted(os.listdir(driver)), rest) == (["libcuda.so", "libcuda.so.1"], str(stubs))
    statuses = [need["status"] for need in native.json("explain", "./native", status=1)["needs"]]
    assert statuses == ["unseen", "wrong", "unseen"]


@pytest.mark.system
def test_a_native_program_that_works_keeps_its_loader_path(native):
    path = f"{native.site}/nvidia/cu14/lib:{native.root}/usr/lib/x86_64-linux-gnu"
    native.set(LD_LIBRARY_PATH=path)
    assert native.cli("run", "./native", status=100).stdout == f"{path}\n"
    assert list((native.root / "tmp").iterdir()) == []


@pytest.mark.system
def test_a_directory_that_others_could_write_to_is_not_used(native):
    native.set(LD_LIBRARY_PATH=native.root / "usr/lib/x86_64-linux-gnu")
    shared = native.root / f"tmp/cuda-pathfinder-kit-{os.geteuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    assert native.cli("run", "./native", status=100).stdout.startswith(f"{native.site}/nvidia")
    assert list(shared.iterdir()) == []


@pytest.mark.system
def test_a_native_program_is_served_through_launchers(native):
    native.set(LD_LIBRARY_PATH=native.root / "usr/lib/x86_64-linux-gnu", PATH=os.defpath)
    native.cli("run", "env", "A=1", "timeout", "60", "./native", status=100)
    native.cli("run", "env", "-u", "true", "./native", status=100)  # which is a program too


@pytest.mark.system
def test_nothing_is_written_in_the_current_directory_for_want_of_a_temporary_one(native):
    native.set(LD_LIBRARY_PATH=native.root / "usr/lib/x86_64-linux-gnu", TMPDIR="nowhere")
    assert native.cli("run", "./native", status=100).stdout.startswith(f"{native.site}/nvidia")
    assert not (native.root / "nowhere").exists()


@pytest.mark.system
def test_a_native_program_gets_what_it_opens_by_name_unless_it_has_another_way(native):
    source = native.write("opener.c", """
        #include <dlfcn.h>
        int main(void) {
            if (dlopen("libcublasLt.so.14", RTLD_NOW)) return 14;
            return dlopen("libcublasLt.so.15", RTLD_NOW) ? 15 : 0;
        }
    """)  # fmt: skip
    real.call("gcc", source, "-ldl", "-o", native.root / "opener")
    native.cli("run", "./opener", status=14)

    stub = files.elf("libcublasLt.so.14", text=b"the stub version of")
    assert needs(native, "./opener")["libcublasLt.so.14"] == "optional"
    native.set(LD_LIBRARY_PATH=native.write("stubs/libcublasLt.so.14", stub).parent)
    assert needs(native, "./opener", status=1)["libcublasLt.so.14"] == "wrong"
    del native.environ["LD_LIBRARY_PATH"]

    own = native.write("lib/libcublasLt.so.14", files.elf("libcublasLt.so.14"))
    native.cli("run", "./opener", status=0)
    own.unlink()

    other = native.write("seen/libcublasLt.so.15", files.elf("libcublasLt.so.15"))
    native.set(LD_LIBRARY_PATH=other.parent)
    native.cli("run", "./opener", status=15)


@pytest.mark.system
@pytest.mark.parametrize(
    ("tags", "advice"), [("disable", "cannot replace"), ("enable", "gives it")]
)
def test_explain_does_not_promise_that_run_beats_an_rpath(native, tags, advice):
    stub = files.elf("libcublas.so.14", text=b"the stub version of")
    flags = f"-Wl,--no-as-needed,--{tags}-new-dtags,-rpath,{native.root}/stubs"
    library = native.write("stubs/libcublas.so.14", stub)
    real.call("gcc", "main.c", flags, "empty.so", "-ldl", "-o", "native", cwd=native.root)
    report = native.cli("explain", "./native", status=1).stdout
    assert str(library) in report
    assert advice in next(line for line in report.splitlines() if "run`" in line)


@pytest.mark.system
def test_the_directory_of_links_works_under_a_setgid_tmpdir(native):
    native.set(LD_LIBRARY_PATH=native.root / "usr/lib/x86_64-linux-gnu")
    (native.root / "tmp").chmod(0o2775)
    assert native.cli("run", "./native", status=100).stdout.startswith(f"{native.root}/tmp/")


def test_run_starts_a_script_as_its_first_line_says(host):
    report = "import sys; print(sys.executable, sys.flags.optimize)"
    other = host.root / "python"
    other.symlink_to(os.path.realpath(host.python))
    for name in "tool", "tool.py":
        host.write(name, f"#!{other} -O\n{report}")
        assert host.cli("run", f"./{name}").stdout == f"{other} 1\n"
    assert host.cli("run", "tool.py").stdout == f"{host.python} 0\n"


@pytest.mark.parametrize("stray", ["tool", "tool/__main__.py"])
def test_run_prefers_a_command_to_a_stray_file_of_its_name(host, stray):
    host.write("bin/tool", "#!/bin/sh\necho the command")
    host.write(stray, "print('the file')")
    assert host.cli("run", "tool").stdout == "the command\n"


@pytest.fixture
def shell(native):
    """The machine of `native`, with the usual commands and the driver in sight."""
    native.set(LD_LIBRARY_PATH=native.root / "usr/lib/x86_64-linux-gnu", PATH=os.defpath)
    return native


@pytest.mark.system
@pytest.mark.parametrize(
    "command",
    [
        ["./job.sh"],
        ["env", "./job.sh", "./native"],
        ["timeout", "60", "sh", "job.sh", "./native"],
        ["sh", "-c", "true ./native; ./bundler"],
        ["make", "-s"],
        ["-c", "import os; os.system('true ./native; ./bundler')"],
    ],
)
def test_a_program_that_a_script_starts_keeps_its_own_copy(shell, command):
    shell.write("mine/libcublas.so.14", files.elf("libcublas.so.14"))
    flags = f"-Wl,--no-as-needed,--enable-new-dtags,-rpath,{shell.root}/mine"
    real.call("gcc", "main.c", flags, "empty.so", "-ldl", "-o", "bundler", cwd=shell.root)
    shell.write("job.sh", "#!/bin/sh\ntrue ./native\n./bund$(echo ler)")
    shell.write("Makefile", "all:\n\t./job.sh || true\n")
    printed = shell.cli("run", *command, status=None).stdout
    assert printed == f"{shell.environ['LD_LIBRARY_PATH']}\n"


@pytest.mark.system
def test_a_script_gets_help_by_putting_run_before_the_native_program(shell):
    shell.write("job.sh", f"#!/bin/sh\n{shell.python} -m cuda_pathfinder run ./native")
    shell.cli("run", "./job.sh", status=100)


@pytest.mark.system
def test_a_whole_directory_is_not_exposed_if_it_would_replace_another_library(shell):
    shell.write("mine/libhelper.so.1", files.elf("libhelper.so.1"))
    shell.write(shell.site / "nvidia/cu14/lib/libhelper.so.1", files.elf("libhelper.so.1"))
    flags = f"-Wl,--no-as-needed,--enable-new-dtags,-rpath,{shell.root}/mine"
    real.call("gcc", "main.c", flags, "empty.so", "-ldl", "-o", "native", cwd=shell.root)
    shell.cli("run", "./native", status=100)
    shell.set(TMPDIR="nowhere")
    shell.cli("run", "./native", status=127)


@pytest.mark.parametrize("command", [["./job.sh"], ["-c", "import os; os.system('./job.sh')"]])
def test_any_command_and_its_children_get_the_good_driver(host, command):
    good, stub = host.driver(), host.write("stubs/libcuda.so", files.stub_driver())
    host.set(LD_LIBRARY_PATH=f"{stub.parent}:{good.parent}", TMPDIR=host.root)
    host.write("job.sh", '#!/bin/sh\necho "${LD_LIBRARY_PATH%%:*}"')
    links = host.cli("run", *command).stdout.strip()
    assert os.path.samefile(f"{links}/libcuda.so", good)


def test_a_healthy_script_and_a_healthy_child_get_no_loader_path(host):
    host.wheels("14.0.1", ["cublas"])
    host.write("job.sh", '#!/bin/sh\nPYTHONPATH=src\necho "[$LD_LIBRARY_PATH]"')
    assert host.cli("run", "./job.sh").stdout == "[]\n"
    assert host.cli("run", "-c", "import os; os.system('./job.sh')").stdout == "[]\n"
