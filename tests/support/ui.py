"""A real `tracegrade start` process, and plain HTTP requests to it."""

import html
import http.client
import re
import subprocess
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from tests.support.commands import TRACEGRADE, in_background
from tests.support.stores import eventually


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: str

    @property
    def text(self):
        """What a person would read."""
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.body)).split())


@dataclass
class Started:
    process: subprocess.Popen
    folder: Path
    log_file: Path
    url: str = ""
    otlp_url: str = ""

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def store(self):
        return self.folder / ".tracegrade"

    def request(self, path, form=None, headers=None, *, expect=None):
        """GET, or POST if there is a form. Redirects are not followed."""
        headers = {"Content-Type": "application/x-www-form-urlencoded", **(headers or {})}
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc)) as connection:
            body = None if form is None else urlencode(form, doseq=True)
            connection.request("GET" if form is None else "POST", path, body, headers)
            response = connection.getresponse()
            answer = Answer(response.status, response.headers, response.read().decode())
        assert expect in (None, answer.status), f"{answer.status} {answer.text}\n{self.log}"
        return answer

    def get(self, path, expect=200, **query):
        return self.request(f"{path}?{urlencode(query)}" if query else path, expect=expect)

    def post(self, path, expect=303, **form):
        return self.request(path, form, expect=expect)


@contextmanager
def started(folder, *flags, env=None):
    command = [*TRACEGRADE, "start", "--port=0", "--http=127.0.0.1:0", "--grpc=off", *flags]
    with (
        tempfile.NamedTemporaryFile() as log,
        in_background(command, log, env=env, cwd=folder) as process,
    ):
        ui = Started(process, Path(folder), Path(log.name))
        eventually(lambda: "The web UI is at" in ui.log or process.poll() is not None)
        assert process.poll() is None, ui.log
        ui.url = re.search(r"The web UI is at (\S+)", ui.log)[1]
        ui.otlp_url = re.search(r"HTTP at (\S+)", ui.log)[1]
        yield ui
