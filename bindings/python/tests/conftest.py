import pytest
from probe import PROBE, Meeting

import simpler

pytest_plugins = ["pytester"]


@pytest.fixture
def worker():
    with simpler.Worker(platform="a2a3sim") as worker:
        yield worker


@pytest.fixture
def probe(worker):
    return worker.register(PROBE)


@pytest.fixture
def meeting(worker):
    meeting = Meeting()
    yield meeting
    meeting.release()


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """Keeps the tests' compiled files out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        folder = str(tmp_path_factory.mktemp("cache"))
        patch.setenv("SIMPLER_CACHE_PATH", folder)
        yield folder
