import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from postgres_server import Postgres

import contextrec as cr

settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
# Hypothesis mixes the constants of our imported modules into its examples, and has no setting for that. Its examples
# would then change with the tests that ran before in the same process.
providers._get_local_constants = providers.Constants


def pytest_make_parametrize_id(val, argname):
    """Keeps bytes out of test ids: all test processes must collect the same ids, and an archive holds the time."""
    if isinstance(val, bytes):
        return argname
    return None


@pytest.fixture(scope="session", autouse=True)
def private_state(tmp_path_factory):
    """Keeps what a node stores out of the real home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def real():
    if not os.environ.get("CONTEXTREC_DATA"):
        pytest.skip("CONTEXTREC_DATA does not name a folder of real data sets")
    return Path(os.environ["CONTEXTREC_DATA"]).resolve()


@pytest.fixture(scope="session")
def movielens(real):
    return cr.read(real / "ml-1m")


@pytest.fixture(scope="session")
def demo():
    return cr.datasets.demo()


@pytest.fixture(scope="session")
def fitted(demo):
    return cr.fit(demo)


@pytest.fixture(scope="session")
def files(tmp_path_factory, fitted):
    """The demo's tables and its model, on disk."""
    folder = tmp_path_factory.mktemp("demo")
    cr.datasets.write_demo(folder)
    fitted.save(folder / "demo.crec")
    return folder


@pytest.fixture(scope="session")
def postgres_server():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders have names too long for a socket
        server = Postgres(folder)
        server.start()
        yield server
        server.stop()


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, tmp_path):
    """Where a new live store can be made, on each database."""
    if request.param == "sqlite":
        return str(tmp_path / "live.db")
    return request.getfixturevalue("postgres_server").emptied_database()


@pytest.fixture
def threads():
    """`set_threads`, for one test."""
    yield cr.set_threads
    cr.set_threads(None)


@pytest.fixture
def page():
    """A page in headless Chromium, which fails the test on any script error or outside request."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page, faults = browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda sent: sent.url.startswith(("file:", "data:", "http://127.0.0.1:")) or faults.append(sent.url),
        )
        yield page
        browser.close()
    assert not faults
