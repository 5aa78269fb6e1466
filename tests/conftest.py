import pytest
from support.host import Host

pytest_plugins = ["pytester"]


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path.resolve())
