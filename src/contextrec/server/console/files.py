"""The console's own files. They hold no data, so they need no key."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import PurePath

from fastapi import FastAPI, Response

MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # after an upgrade, old and new modules must not mix
}
FOLDER = files("contextrec.server") / "page"
PAGE_FILES = {"/": "index.html"} | {
    f"/page/{file.name}": file.name for file in FOLDER.iterdir() if file.name.endswith((".js", ".css"))
}
"""The name of each file, by its path on the server."""


def add_page_files(app: FastAPI) -> None:
    """Add a route for each file."""
    for path, name in PAGE_FILES.items():
        app.get(path, include_in_schema=False)(_file_route(name))


def _file_route(name: str) -> Callable[[], Response]:
    content = (FOLDER / name).read_bytes()
    return lambda: Response(content, media_type=MEDIA_TYPES[PurePath(name).suffix], headers=HEADERS)
