"""The configuration and the commands of docs/deployment.md, run as they stand there."""

import os
import re
import shutil
import ssl
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from nginx_server import nginx
from support import Server

from contextrec.live.address import open_reader
from contextrec.live.records import LiveEvent
from contextrec.live.writer import EventsDatabase

PAGE = (Path(__file__).parents[2] / "docs/deployment.md").read_text(encoding="utf-8")


def needs(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not on the PATH")


def test_the_proxy_serves_over_tls(files, tmp_path):
    needs("nginx", "openssl")
    certificate = "openssl req -x509 -newkey ed25519 -nodes -keyout privkey.pem -out fullchain.pem -subj /CN=test"
    subprocess.run([*certificate.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    trust = ssl.create_default_context(cafile=tmp_path / "fullchain.pem")
    key = {"Authorization": "Bearer secret"}

    with Server("serve", shutil.copy(files / "demo.crec", tmp_path), key="secret") as server:
        (site,) = re.findall(r"```nginx\n(.*?)```", PAGE, re.S)
        site = site.replace("127.0.0.1:8000", server.url.removeprefix("http://"))
        site = site.replace("listen 443", "listen ADDRESS").replace("/etc/ssl/contextrec", str(tmp_path))
        with nginx(tmp_path, site, trust) as proxy:
            assert proxy.get("/health").is_success
            assert proxy.post("/recommend", json={"user": "1"}).status_code == 401
            listed = proxy.post("/recommend", json={"user": "1"}, headers=key).json()["items"]
            assert [row["item"] for row in listed] == server.listed(user="1")
            assert proxy.put("/hidden/a%2Fb", headers=key).is_success
            assert proxy.get("/hidden", headers=key).json() == ["a/b"]


def test_systemd_accepts_the_units(tmp_path):
    needs("systemd-analyze")
    units = dict(re.findall(r"```ini\n# /etc/systemd/system/(\S+)\n(.*?)```", PAGE, re.S))
    assert len(units) == 3
    for name, text in units.items():
        (tmp_path / name).write_text(text.replace("/opt/contextrec/bin/contextrec", sys.executable))
    done = subprocess.run(["systemd-analyze", "verify", *units], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "contextrec" not in done.stdout + done.stderr, done.stderr


@pytest.mark.parametrize("kind", ["SQLite", "PostgreSQL"])
def test_a_backup_of_an_open_store_restores(kind, tmp_path, request):
    back_up, restore = re.search(rf"^\| {kind} \| `(.*)` \| `(.*)` \|$", PAGE, re.M).groups()
    needs(back_up.split()[0])
    address = tmp_path / "shop.events.db"
    if kind == "PostgreSQL":
        address = request.getfixturevalue("postgres_server").new_database()
    shell = {"shell": True, "check": True, "cwd": tmp_path, "env": os.environ | {"URL": str(address)}}

    def content():
        with closing(open_reader(address)) as reader:
            return reader.everything()

    with closing(EventsDatabase(address)) as store:
        store.add([LiveEvent(user, "tea", None, "view", 1, None) for user in ("ann", "bo")])
        store.erase("bo")
        store.set_hidden("jam", hidden=True)
        saved = content()
        subprocess.run(back_up, **shell)
        store.erase("ann")
    assert content() != saved
    subprocess.run(restore, **shell)
    assert content() == saved
    with closing(EventsDatabase(address)) as store:
        assert store.add([LiveEvent("cy", "tea", None, "view", 2, None)]) == 1
    assert [event.user for event in content().events.values()] == ["ann", "cy"]
