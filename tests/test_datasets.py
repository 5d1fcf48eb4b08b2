"""MovieLens is downloaded only if it is what was published, and the synthetic shop can be written as files."""

import hashlib
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import run

import contextrec as cr


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A small archive, on a server of the test's own that stands in for the publisher's."""
    path = tmp_path / "ml-latest-small.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("ml-latest-small/ratings.csv", "userId,movieId,rating\n1,1,4\n2,1,2\n")
        archive.writestr("ml-latest-small/movies.csv", "movieId,title,genres\n1,A film,Drama\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.delenv("CONTEXTREC_DATA", raising=False)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setattr(cr.datasets, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        yield path
        server.shutdown()


def test_downloads_are_checked(archive, monkeypatch):
    with pytest.raises(cr.ContextRecError, match="checksum"):
        cr.datasets.movielens("latest-small")
    monkeypatch.setitem(cr.datasets.CHECKSUMS, "ml-latest-small", hashlib.sha256(archive.read_bytes()).hexdigest())
    assert len(cr.datasets.movielens("latest-small")) == 2


def test_the_shops_files_hold_the_shop(tmp_path):
    run("demo", "--shop", ".", cwd=tmp_path)
    tables = {"users": tmp_path / "customers.csv", "items": tmp_path / "products.csv"}
    written = cr.read(tmp_path / "orders.csv", **tables, context=["weather", "household"], features=["aisle"])
    assert written.to_polars().equals(cr.datasets.shop(context=True).to_polars())


def test_the_shops_files_replace_none(tmp_path):
    (tmp_path / "products.csv").write_text("mine")
    assert "exists already" in run("demo", "--shop", tmp_path, status=2).stderr
    assert "--shop" in run("demo", "--shop", tmp_path, "--serve", status=2).stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("products.csv", "mine")]
