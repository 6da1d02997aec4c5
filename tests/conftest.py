"""Real data for the tests, and seeded property tests."""

import multiprocessing.forkserver
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from flows.engine.workers import THREAD_VARIABLES

PRELOADED = [
    *("flows.stages.run", "ants", "numba", "matplotlib.figure", "matplotlib.backends.backend_agg"),
    *("scipy.stats", "pyarrow.parquet"),
]
SHARED_VARIABLE = "RODENT_PHENO_SHARED"
# These start first, so that the workers finish together.
SLOWEST_FILES = (
    "tests/flows/cli/test_installed.py",
    "tests/flows/stages/imaging/",
    "tests/rodent_mri/registration/test_alignment.py",
    "tests/flows/service/test_serve.py",
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds the public `data/` and `reference/` files."""
    if not os.environ.get(SHARED_VARIABLE):
        pytest.skip(f"needs the public data sets: set {SHARED_VARIABLE} to their folder")
    return Path(os.environ[SHARED_VARIABLE])


@pytest.fixture(scope="session", autouse=True)
def warm_workers():
    """Each run starts new workers, which is quick if the fork server has the libraries loaded."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    threadpool_limits(1)  # Each test process has one core, and more threads would only wait.
    multiprocessing.set_forkserver_preload(PRELOADED)
    multiprocessing.forkserver.ensure_running()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(SLOWEST_FILES))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where the real data are at hand there is no reason to skip, so a skip fails."""
    report = yield
    if report.skipped and os.environ.get(SHARED_VARIABLE):
        report.outcome = "failed"
        report.longrepr = f"skipped although {SHARED_VARIABLE} is set: {report.longrepr}"
    return report
