"""A place for files: the few operations that a table needs from a disk or an object store."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

#: Starts the name of a file that is still being written.
DRAFT_PREFIX = ".draft-"


class OutcomeUnknownError(OSError):
    """A write failed at a point where it may have taken effect all the same."""


class Folder:
    """A directory on a local disk. Whatever a method writes is on disk when it returns."""

    def __init__(self, filesystem: fs.FileSystem, root: str) -> None:
        self.filesystem = filesystem
        self.root = root

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.filesystem, self.path(name))

    def path(self, name: str) -> str:
        """What `filesystem` calls a file."""
        return f"{self.root}/{name}"

    def url(self, name: str = "") -> str:
        """What people and other programs call a file, or this folder."""
        return self.path(name) if name else self.root

    def entries(self, *, recursive: bool = False) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self.root, allow_not_found=True, recursive=recursive)
        return self.filesystem.get_file_info(selector)

    def names(self) -> list[str]:
        """Like `entries`, without asking the disk about each."""
        try:
            return os.listdir(self.root)
        except FileNotFoundError:
            return []

    def read(self, name: str) -> bytes | None:
        try:
            with open(self.path(name), "rb") as file:
                return file.read()
        except FileNotFoundError:
            return None

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.path(name))

    def make(self) -> None:
        """Create the folder, in a parent that exists."""
        Path(self.root).mkdir(exist_ok=True)
        _sync(os.path.dirname(self.root))

    def sync(self) -> None:
        """Make the folder's list of names durable, whichever process changed it."""
        _sync(self.root)

    def create(self, name: str, content: bytes) -> bool:
        """Write a whole file at once, unless the name is taken. Commits rest on this."""
        with self._draft(content) as draft:
            try:
                os.link(draft, self.path(name))
            except FileExistsError:
                return False
        try:
            self.sync()
        except OSError as error:
            raise OutcomeUnknownError(*error.args) from error
        return True

    def replace(self, name: str, content: bytes) -> None:
        """Write a whole file at once, over any other of that name."""
        with self._draft(content) as draft:
            os.replace(draft, self.path(name))
        self.sync()

    @contextmanager
    def stream(self, name: str) -> Iterator[pa.NativeFile]:
        """Write a large file under a new name. Nothing is left of it after an error."""
        try:
            with self.filesystem.open_output_stream(self.path(name), buffer_size=1 << 20) as sink:
                yield sink
            _sync(self.path(name))
            self.sync()
        except BaseException:
            self.remove(name)
            raise

    @contextmanager
    def _draft(self, content: bytes) -> Iterator[str]:
        name = DRAFT_PREFIX + secrets.token_hex(8)
        try:
            with open(self.path(name), "xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            yield self.path(name)
        finally:
            with suppress(OSError):
                self.remove(name)


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
