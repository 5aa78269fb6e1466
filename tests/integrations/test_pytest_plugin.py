"""The pytest plugin loads for every user of a package that depends on ours."""

import pytest

PYTEST = "-m", "pytest", "--strict-markers", "-pno:hypothesispytest"


def test_a_run_without_the_mark_gets_no_search_no_hooks_and_no_work_for_each_test(host):
    host.write("test_it.py", """
        import sys
        def test_it(pytestconfig):
            ours = {name for name in sys.modules if name.startswith("cuda_pathfinder.")}
            plugin = "cuda_pathfinder.integrations.pytest_plugin"
            assert ours == {"cuda_pathfinder._process", "cuda_pathfinder.integrations", plugin}
            hooks = pytestconfig.pluginmanager.get_hookcallers(sys.modules[plugin])
            assert not [hook for hook in hooks if "runtest" in hook.name]
    """)  # fmt: skip
    assert "1 passed" in host.run(*PYTEST, isolated=False).stdout


@pytest.mark.parametrize("arguments", ["2", "'12.4'", "reason='slow'", "gpu=True, count=2"])
def test_a_project_keeps_a_mark_of_the_same_name_that_it_has_declared(host, arguments):
    host.write("pytest.ini", "[pytest]\nmarkers = requires_cuda(count): needs some GPUs\n")
    host.write(
        "test_it.py", f"import pytest\n@pytest.mark.requires_cuda({arguments})\ndef test_it(): pass"
    )
    assert "1 passed" in host.run(*PYTEST).stdout
