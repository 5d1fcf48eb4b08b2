"""Runs the commands in the `console` blocks of the manual, as a reader would type them.

`python tests/transcripts.py README.md docs/*.md` also writes what they print into those pages. A command that is shown
with no output stays so.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import ExitStack
from pathlib import Path

from support import Server

import contextrec as cr
from contextrec.cli.terminal import COMPILING

BLOCK = re.compile(r"(?<=```console\n).*?(?=```)", re.S)
# A command goes on in the next line after a backslash, a pipe or a comma. Its output runs up to the next command.
COMMAND = re.compile(r"^\$ (?P<command>(?:.*[\\|,]\n)*.*)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.M)
ADDRESS = "http://127.0.0.1:8000"
WIDTH = 112
TYPING_SECONDS = 3  # a server writes its counts four times a second, which a reader is too slow to notice
SHELL_SETUP = f"""
set -o pipefail
contextrec() {{ {shlex.quote(sys.executable)} -m contextrec "$@"; }}
curl() {{ command curl --fail-with-body --noproxy '*' "$@"; }}
"""


def run_commands(page, folder):
    """Runs a page's commands in an empty folder, and returns each with what it printed.

    `contextrec serve MODEL &` starts a server on a free port, which later commands get in place of port 8000.
    """
    if "$ contextrec demo --tables" not in page:
        cr.datasets.write_demo(folder)
    outputs = []
    address = ADDRESS
    with ExitStack() as servers:
        for found in COMMAND.finditer("".join(BLOCK.findall(page))):
            command = found["command"]
            serving = re.fullmatch(r"contextrec serve (\S+) &", command)
            if serving:
                server = servers.enter_context(Server("serve", folder / serving[1]))
                address, output = server.url, server.said
            else:
                assert address != ADDRESS or ADDRESS not in command, f"No server was started for: {command}"
                if command.startswith("contextrec experiment"):
                    time.sleep(TYPING_SECONDS)
                output = run_in_shell(command.replace(ADDRESS, address), folder)
            output = output.replace(address, ADDRESS).replace(f"{folder}{os.sep}", "").replace(f"{COMPILING}\n", "")
            outputs.append((command, output))
    return outputs


def run_in_shell(command, folder):
    done = subprocess.run(
        ["bash", "-c", SHELL_SETUP + command],
        cwd=folder,
        env=os.environ | {"COLUMNS": str(WIDTH), "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert done.returncode == 0 and "Traceback" not in done.stdout, f"$ {command}\n{done.stdout}"
    return done.stdout


def with_current_output(page):
    """Returns the page with what its commands print now."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = iter(run_commands(page, Path(folder).resolve()))

    def transcript(found):
        command, output = next(outputs)
        if not found["shown"].strip():
            return found[0]
        lines = [textwrap.fill(line, WIDTH, subsequent_indent="  ") for line in output.strip("\n").splitlines()]
        gap = "\n" if found["shown"].endswith("\n\n") else ""
        return "\n".join([f"$ {command}", *lines, gap])

    return BLOCK.sub(lambda block: COMMAND.sub(transcript, block[0]), page)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(with_current_output(path.read_text(encoding="utf-8")), encoding="utf-8")
