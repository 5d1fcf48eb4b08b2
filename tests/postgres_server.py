"""A PostgreSQL server of the tests' own."""

import itertools
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest
from support import is_alive, wait_for

PASSWORD = "s3cret-word"


class Postgres:
    """It listens only on a Unix socket in `folder`, and asks for a password."""

    def __init__(self, folder):
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if initdb is None:
            pytest.skip("PostgreSQL is not installed")
        self.programs, self.folder, self.numbers = Path(initdb).resolve().parent, folder, itertools.count()
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        self.options = {"cwd": folder, "user": user, "stdout": subprocess.DEVNULL}
        create = ["-D", "data", "-U", "ann", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"]
        subprocess.run([self.programs / "initdb", *create, "--no-locale"], check=True, **self.options)

    def url(self, database="postgres"):
        return f"postgresql://ann:{PASSWORD}@/{database}?host={self.folder}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"shop{next(self.numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} STRATEGY file_copy")
        return self.url(name)

    def emptied_database(self):
        """The URL of a database with no live store. It is quicker than a new one, but always the same."""
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute("DROP SCHEMA IF EXISTS contextrec CASCADE")
        return self.url()

    def start(self):
        # With these settings a kill loses the latest commits, but for those that ask to wait for the log.
        settings = ["listen_addresses=", "fsync=off", "synchronous_commit=off", "wal_writer_delay=10s"]
        command = [self.programs / "postgres", "-D", "data", "-k", self.folder, *(f"--{text}" for text in settings)]
        self.process = subprocess.Popen(command, **self.options)
        is_ready = [self.programs / "pg_isready", "-h", self.folder, "-U", "ann"]
        wait_for(lambda: subprocess.run(is_ready, **self.options).returncode == 0)

    def stop(self):
        self.process.send_signal(signal.SIGINT)  # which does not wait for clients
        self.process.wait()

    @contextmanager
    def killed(self):
        processes = self._suspend()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        wait_for(lambda: not any(map(is_alive, processes)))
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def hanging(self):
        processes = self._suspend()
        try:
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def _suspend(self):
        parent = psutil.Process(self.process.pid)
        parent.suspend()  # first, so that it starts no more children
        children = parent.children()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        return [parent, *children]
