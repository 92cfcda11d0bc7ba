"""The command's store, as another process of the cluster opens it."""

from contextlib import suppress
from dataclasses import dataclass

from tracegrade.errors import UsageError
from tracegrade.evaluation.engines.project import set_variables, variables
from tracegrade.store import Store

_S3_PLACE = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION")
_S3_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


@dataclass(frozen=True)
class SharedStore:
    """A worker must find this very store: another at the same path would give too few rows."""

    location: str
    #: The id and the version of the spans table, and of the logs table.
    tables: list[tuple[str | None, int]]
    settings: dict[str, str | None]

    @classmethod
    def of(cls, store: Store) -> "SharedStore":
        settings = variables(_S3_PLACE) | variables(_S3_KEYS) if store.is_remote else {}
        return cls(store.location, _versions(store), settings)

    def open(self) -> Store:
        set_variables(self.settings)
        if "://" in self.location:
            return Store.open(self.location)
        with suppress(UsageError, OSError):
            store = Store.open(self.location)
            pairs = zip(self.tables, _versions(store), strict=True)
            if all(ours[0] in (None, found[0]) and ours[1] <= found[1] for ours, found in pairs):
                return store
        raise UsageError(
            f"It cannot see the store at {self.location}, a folder of this machine. "
            "Use an s3:// store, or mount the folder at that path on every node."
        )


def _versions(store: Store) -> list[tuple[str | None, int]]:
    snapshots = store.spans.snapshot(), store.logs.snapshot()
    return [(snapshot.metadata.get("id"), snapshot.version) for snapshot in snapshots]
