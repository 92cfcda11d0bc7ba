"""A real S3 server, SeaweedFS, and a proxy that counts or spoils what passes to it.

Both are for commands that tests/scale/run has started.
"""

import http.client
import json
import os
import socket
import subprocess
import threading
import uuid
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.stores import eventually

BUCKET = "traces"
_KEY, _SECRET = "test-key", "test-secret"
_SERVICES = ("master", "volume", "filer", "s3")


def is_isolated():
    return "LOOPBACK_ONLY" in os.environ


class ObjectStore:
    def __init__(self, folder):
        assert is_isolated(), "start this with tests/scale/run"
        self._folder, self._process = Path(folder), None
        with ExitStack() as held:
            self._ports = {
                name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for service in _SERVICES
                for name in (f"{service}.port", f"{service}.port.grpc")
            }
        self.address = f"127.0.0.1:{self._ports['s3.port']}"
        #: The standard variables, with which anything reaches this server.
        self.env = {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_REGION": "us-east-1",
        }
        self.client = botocore.session.get_session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=self.env["AWS_ENDPOINT_URL"],
            aws_access_key_id=_KEY,
            aws_secret_access_key=_SECRET,
            config=Config(retries={"total_max_attempts": 1}),
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    def start(self):
        user = {"name": "test", "credentials": [{"accessKey": _KEY, "secretKey": _SECRET}]}
        users = self._folder / "users.json"
        users.write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
        flags = self._ports | {
            "dir": self._folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 50,
            "s3": "true",
            "s3.port.iceberg": 0,
            "s3.config": users,
        }
        command = [os.environ["WEED"], "server", *(f"-{k}={v}" for k, v in flags.items())]
        with (self._folder / "weed.log").open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self._folder)
        try:
            eventually(self._takes_writes, seconds=120)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self._process.kill()
        self._process.wait()
        for port in self._ports.values():
            for left_over in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                left_over.unlink()

    def download(self, url, folder):
        """Copy every object under an s3:// URL."""
        prefix = url.removeprefix(f"s3://{BUCKET}/") + "/"
        for page in self.client.get_paginator("list_objects_v2").paginate(
            Bucket=BUCKET, Prefix=prefix
        ):
            for key in (item["Key"] for item in page.get("Contents", [])):
                if not key.endswith("/"):
                    path = Path(folder, key.removeprefix(prefix))
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read())

    def _takes_writes(self):
        assert self._process.poll() is None, (self._folder / "weed.log").read_text()
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            # Its locks for conditional writes come up some 20 seconds after the rest.
            probe = {"Bucket": BUCKET, "Key": f"ready-{uuid.uuid4()}"}
            self.client.put_object(**probe, Body=b"ready" * 1000, IfNoneMatch="*")
            return self.client.get_object(**probe)["Body"].read()
        except (BotoCoreError, ClientError):
            return False


@contextmanager
def proxy(server, alter=lambda request, status: status):
    """Yields an object with `env` for its clients, and `traffic`: (method, path, bytes returned).

    `alter` gives the status to answer with, or None to hang up although the request has been done.
    """

    class Forwarder(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while self.headers.get("Transfer-Encoding") == "chunked":  # passed on as it is
                size = self.rfile.readline()
                body += size + self.rfile.read(int(size, 16) + 2)
                if not int(size, 16):
                    break
            with closing(http.client.HTTPConnection(server.address)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                reply = upstream.getresponse()
                content = reply.read()
            listener.traffic.append((self.command, self.path, len(content)))
            if (status := alter(self, reply.status)) is None:
                self.close_connection = True
                return
            self.send_response_only(status)
            if status != reply.status:
                content, reply.headers = b"", {}
            for name, value in reply.headers.items():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            if "Content-Length" not in reply.headers:
                self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward
        disable_nagle_algorithm = True

    with ThreadingHTTPServer(("127.0.0.1", 0), Forwarder) as listener:
        listener.traffic = []
        listener.env = server.env | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{listener.server_port}"}
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield listener
        finally:
            listener.shutdown()
