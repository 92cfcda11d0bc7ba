"""A place for files: the few operations that a table needs from a disk or an object store."""

import errno
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa
from pyarrow import fs

#: Starts the name of a file that is still being written.
DRAFT_PREFIX = ".draft-"

Item = TypeVar("Item")
Result = TypeVar("Result")


class OutcomeUnknownError(OSError):
    """A write failed at a point where it may have taken effect all the same."""


class Entry(NamedTuple):
    name: str
    size: int
    modified: float


class Folder:
    """A directory on a local disk. Whatever a method writes is on disk when it returns."""

    is_remote = False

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

    def entries(self) -> list[Entry]:
        entries = []
        for name in self.names():
            with suppress(FileNotFoundError):
                status = os.stat(self.path(name))
                entries.append(Entry(name, status.st_size, status.st_mtime))
        return entries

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

    def each(self, action: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Do something to many files, at once where that saves time."""
        return [action(item) for item in items]

    def make(self) -> None:
        """Create the folder, in a parent that exists."""
        Path(self.root).mkdir(exist_ok=True)
        _sync(os.path.dirname(self.root))

    def sync(self, name: str = "") -> None:
        """Make a file durable, or else the folder's list of names, whoever wrote it."""
        _sync(self.path(name))

    def check_writable(self) -> None:
        """Raise if commits could not be made safely here."""
        if not os.access(self.root, os.W_OK):
            raise PermissionError(errno.EACCES, "The store is not writable", self.root)

    def create(self, name: str, content: bytes) -> bool:
        """Write a whole file at once, unless the name is taken. Commits rest on this."""
        with self._draft(content) as draft:
            try:
                os.link(draft, self.path(name))
            except FileExistsError:
                return False
            except FileNotFoundError:
                return False  # this writer stalled for so long that its draft was cleared away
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
            self.sync(name)
            self.sync()
        except BaseException:
            with suppress(OSError):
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
