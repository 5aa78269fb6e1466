import pytest
from support.host import Host


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path.resolve())
