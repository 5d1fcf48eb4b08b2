"""An nginx of the tests' own."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

import httpx
import pytest
from support import wait_for

CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    access_log off;
    include site.conf;
}
"""


@contextmanager
def nginx(folder, site, trust=None):
    """Yield a client of a proxy. `site` listens on `ADDRESS`, and with TLS if there is an SSL context to `trust`."""
    if not shutil.which("nginx"):
        pytest.skip("nginx is not on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as trial:
        address = f"127.0.0.1:{trial.getsockname()[1]}"
        (folder / "site.conf").write_text(site.replace("ADDRESS", address))
        (folder / "nginx.conf").write_text(CONFIGURATION)
    url = f"https://{address}" if trust else f"http://{address}"
    with subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            with httpx.Client(base_url=url, verify=trust or False, trust_env=False, timeout=60) as client:
                wait_for(lambda: client.get("/health"))
                yield client
        finally:
            process.terminate()
