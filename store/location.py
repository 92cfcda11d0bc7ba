"""Find the store that a location names, or make one there."""

import fcntl
import os
import weakref
from contextlib import suppress
from pathlib import Path

from pyarrow import fs

from tracegrade import jsontext
from tracegrade.errors import UsageError
from tracegrade.store.folder import DRAFT_PREFIX, Folder

DEFAULT_LOCATION = ".tracegrade"
FORMAT_VERSION = 1
MARKER = "tracegrade.json"
_GITIGNORE = b"*\n"
# What an operating system leaves in a folder that its user thinks of as empty.
_CLUTTER = {"lost+found", ".DS_Store", "Thumbs.db", "desktop.ini"}


class Presence:
    """Shows that a local store is open, so that replaced files need not wait if it is not."""

    def __init__(self, folder: Folder) -> None:
        self._descriptor: int | None = None
        if not folder.is_remote:
            # Where locks do not work, nobody is ever found to be alone.
            with suppress(OSError):
                descriptor = os.open(folder.path(MARKER), os.O_RDONLY)
                weakref.finalize(self, os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_SH)
                self._descriptor = descriptor

    def is_alone(self) -> bool:
        """Whether no other `Store`, in any process, has this store open."""
        if self._descriptor is None:
            return False
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_SH)
        return True


def open_folder(location: str | os.PathLike[str] | None, *, create: bool) -> Folder:
    """The folder of a store that this release can read. Any other is refused untouched."""
    text = os.fspath(location or os.environ.get("TRACEGRADE_STORE") or DEFAULT_LOCATION)
    folder = _folder(text)
    marker = folder.read(MARKER)
    if marker is None:
        is_empty = _is_empty(folder)
        # Another process may be making the same store at this moment.
        marker = folder.read(MARKER)
        if marker is None and not is_empty:
            raise UsageError(
                f"{text} is not a tracegrade store: it holds other files, and no {MARKER}. "
                "Name a store, or a new or empty folder, with --store."
            )
    if marker is None:
        if not create:
            raise UsageError(
                f"There is no store at {text}. Name one with --store or TRACEGRADE_STORE, "
                "or make one with `tracegrade start`, `serve` or `import`."
            )
        _create(folder)
    else:
        _check_format(text, marker)
    if create:
        folder.check_writable()
    return folder


def _folder(location: str) -> Folder:
    scheme, is_url, _ = location.partition("://")
    if is_url and scheme.lower() == "s3":
        from tracegrade.store.s3 import S3Folder

        return S3Folder.connect(location)
    if location.startswith("s3:") and not is_url:
        raise UsageError(f"{location} is not a store's URL. Write it like s3://bucket/prefix.")
    if is_url:
        raise UsageError(f"A store is a folder or an s3:// URL; {scheme}:// is not supported.")
    path = Path(location).expanduser().resolve()
    if path.exists() and not path.is_dir():
        raise UsageError(f"{location} is a file; a store is a folder.")
    return Folder(fs.LocalFileSystem(), str(path))


def _is_empty(folder: Folder) -> bool:
    return all(
        name in _CLUTTER
        or name.startswith(DRAFT_PREFIX)
        or (name == ".gitignore" and folder.read(name) == _GITIGNORE)
        for name in folder.names()
    )


def _create(folder: Folder) -> None:
    if not folder.is_remote:
        # It will hold prompts, so it is for its owner alone and stays out of git.
        Path(folder.root).mkdir(0o700, parents=True, exist_ok=True)
        folder.make()
        folder.create(".gitignore", _GITIGNORE)
    folder.create(MARKER, f"{jsontext.dumps({'format_version': FORMAT_VERSION})}\n".encode())


def _check_format(location: str, marker: bytes) -> None:
    try:
        version = int(jsontext.loads(marker)["format_version"])
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"{location}/{MARKER} does not name a format_version.") from None
    if version > FORMAT_VERSION:
        raise UsageError(
            f"The store at {location} has format version {version}, and this tracegrade reads "
            f"up to {FORMAT_VERSION}. Upgrade tracegrade; the store has not been touched."
        )
