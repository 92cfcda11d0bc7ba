"""A folder in an S3 bucket. pyarrow moves Parquet; botocore has the conditional writes."""

import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from pyarrow import fs

from tracegrade.errors import UsageError
from tracegrade.store.folder import DRAFT_PREFIX, Entry, Folder, Item, OutcomeUnknownError, Result

_CONNECT_SECONDS = 3
_READ_SECONDS = 20
_ATTEMPTS = 3
_REQUESTS_AT_ONCE = 16
_FIRST_LOOK_SECONDS = 0.06
_TAKEN, _BEING_TAKEN, _NOT_IMPLEMENTED = 412, 409, 501
_CREDENTIALS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
_CAUSES = {
    "NoSuchBucket": "the bucket does not exist. Create it, or check its name and AWS_ENDPOINT_URL.",
    "InvalidAccessKeyId": f"the access key is unknown. {_CREDENTIALS}",
    "SignatureDoesNotMatch": f"the secret key is wrong. {_CREDENTIALS}",
    "ExpiredToken": "the session token has expired. Sign in again.",
    "AccessDenied": "access is denied. A store needs s3:ListBucket and s3:GetObject, and for "
    "writing, s3:PutObject and s3:DeleteObject.",
}


class _Bucket:
    """What the folders of one store share."""

    def __init__(self, name: str, client: Any, filesystem: fs.S3FileSystem) -> None:
        self.name, self.client, self.filesystem = name, client, filesystem
        self.honours_conditions = False


class S3Folder(Folder):
    is_remote = True

    def __init__(self, bucket: _Bucket, prefix: str) -> None:
        super().__init__(bucket.filesystem, f"{bucket.name}/{prefix}".rstrip("/"))
        self._bucket, self._client, self._prefix = bucket, bucket.client, prefix

    @classmethod
    def connect(cls, url: str) -> "S3Folder":
        """Reach the bucket as the AWS tools would, or say why that fails."""
        name, *parts = url.partition("://")[2].split("/")
        if not name or {".", ".."}.intersection(parts):
            raise UsageError(f"{url} is not a store's URL. Write it like s3://bucket/prefix.")
        prefix = "".join(f"{part}/" for part in parts if part)
        try:
            with _explained(url):
                return cls(_open_bucket(name, prefix), prefix)
        except (OSError, ValueError) as error:
            raise UsageError(str(error)) from None

    def __truediv__(self, name: str) -> "S3Folder":
        return S3Folder(self._bucket, f"{self._prefix}{name}/")

    def url(self, name: str = "") -> str:
        return f"s3://{super().url(name)}"

    def entries(self) -> list[Entry]:
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket.name, Prefix=self._prefix, Delimiter="/"
        )
        start, entries = len(self._prefix), []
        with _explained(self.url()):
            for page in pages:
                for item in page.get("Contents", []):
                    modified = item["LastModified"].timestamp()
                    entries.append(Entry(item["Key"][start:], item["Size"], modified))
                entries += [
                    Entry(p["Prefix"][start:-1], 0, 0) for p in page.get("CommonPrefixes", [])
                ]
        return [entry for entry in entries if entry.name]

    def names(self) -> list[str]:
        return [entry.name for entry in self.entries()]

    def read(self, name: str) -> bytes | None:
        with _explained(self.url()), suppress(self._client.exceptions.NoSuchKey):
            return self._client.get_object(**self._object(name))["Body"].read()
        return None

    def remove(self, name: str) -> None:
        with _explained(self.url()):
            self._client.delete_object(**self._object(name))

    def each(self, action: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(action, items))

    def make(self) -> None:
        """A prefix exists as soon as an object has it."""

    def sync(self, name: str = "") -> None:
        """An object is durable before it is visible."""

    def create(self, name: str, content: bytes) -> bool:
        self.check_writable()
        pool = ThreadPoolExecutor(1)
        put = pool.submit(self._put_if_absent, name, content)
        pool.shutdown(wait=False)
        # Some servers keep the loser of a race waiting for seconds, when a look shows the winner.
        patience = _FIRST_LOOK_SECONDS
        while not wait([put], patience).done:
            with suppress(OSError):
                if self.read(name) not in (None, content):
                    return False
            patience *= 2
        with _explained(self.url(), OutcomeUnknownError):
            return put.result()

    def replace(self, name: str, content: bytes) -> None:
        with _explained(self.url()):
            self._client.put_object(**self._object(name), Body=content)

    def check_writable(self) -> None:
        """Without conditional writes, two writers would overwrite each other's commits."""
        if self._bucket.honours_conditions:
            return
        name = DRAFT_PREFIX + secrets.token_hex(8)
        with _explained(self.url()):
            try:
                self._put_if_absent(name, b"first")
                is_honoured = not self._put_if_absent(name, b"second")
            except ClientError as error:
                if _status(error) != _NOT_IMPLEMENTED:
                    raise
                is_honoured = False
        # Credentials that may not delete can still write; upkeep will say what it lacks.
        with suppress(OSError):
            self.remove(name)
        if not is_honoured:
            raise UsageError(
                f"{self._client.meta.endpoint_url} does not honour conditional writes "
                f"(If-None-Match), so writing to {self.url()} could lose data. "
                "Upgrade that object store, or use another."
            )
        self._bucket.honours_conditions = True

    def _put_if_absent(self, name: str, content: bytes) -> bool:
        try:
            self._client.put_object(**self._object(name), Body=content, IfNoneMatch="*")
        except ClientError as error:
            # After a retry, the write that is in the way and still pending may be our own.
            was_retried = error.response["ResponseMetadata"].get("RetryAttempts")
            if _status(error) == _TAKEN or (_status(error) == _BEING_TAKEN and not was_retried):
                return False
            raise
        return True

    def _object(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket.name, "Key": self._prefix + name}


def _open_bucket(name: str, prefix: str) -> _Bucket:
    session = botocore.session.get_session()
    config = Config(
        connect_timeout=_CONNECT_SECONDS,
        read_timeout=_READ_SECONDS,
        retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
        max_pool_connections=4 * _REQUESTS_AT_ONCE,
        # Many S3-compatible servers do not know the newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    region = os.environ.get("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
    client = session.create_client("s3", region, config=config)
    # The first request, because its errors name their causes.
    reply = client.list_objects_v2(Bucket=name, Prefix=prefix, MaxKeys=1)
    endpoint = client.meta.endpoint_url
    is_aws = re.fullmatch(r"https://s3(\.[a-z0-9-]+)?\.amazonaws\.com", endpoint)
    if is_aws:
        region = reply["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region", region)
    filesystem = fs.S3FileSystem(
        region=region,
        endpoint_override=None if is_aws else endpoint,
        connect_timeout=_CONNECT_SECONDS,
        request_timeout=_READ_SECONDS,
        retry_strategy=fs.AwsStandardS3RetryStrategy(_ATTEMPTS),
        allow_delayed_open=True,  # a small file is then one request instead of three
        tls_ca_file_path=session.get_config_variable("ca_bundle"),
    )
    return _Bucket(name, client, filesystem)


def _status(error: ClientError) -> int:
    return error.response["ResponseMetadata"]["HTTPStatusCode"]


@contextmanager
def _explained(url: str, kind: type[OSError] = OSError) -> Iterator[None]:
    try:
        yield
    except NoCredentialsError as error:
        raise kind(f"Cannot use {url}: no AWS credentials were found. {_CREDENTIALS}") from error
    except ClientError as error:
        cause = _CAUSES.get(error.response["Error"].get("Code"), error)
        raise kind(f"Cannot use {url}: {cause}") from error
    except BotoCoreError as error:
        raise kind(f"Cannot use {url}: {' '.join(str(error).split())}") from error
