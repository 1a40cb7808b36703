import contextlib
import os

import pytest
from hosts import Network


@pytest.fixture
def network(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can make network namespaces")
    with contextlib.closing(Network(tmp_path)) as made:
        yield made
