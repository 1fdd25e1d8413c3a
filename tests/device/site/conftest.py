from contextlib import closing

import pytest

from testbed.postgres import Cluster
from tests.support.site import Site


@pytest.fixture(scope="session")
def cluster():
    with closing(Cluster(fsync="off", log_statement="ddl")) as cluster:
        yield cluster


@pytest.fixture
def site(cluster, tmp_path, _calibrated_home):
    with closing(Site(cluster, tmp_path, _calibrated_home)) as site:
        yield site
