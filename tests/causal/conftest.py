import pytest

import prmkb
from tests.conftest import ROOT


@pytest.fixture(scope="package")
def datacenter():
    return prmkb.open(ROOT / "fixtures" / "datacenter")
