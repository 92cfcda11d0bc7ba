"""Vertex AI's `evaluateInstances` call, with the user's Google credentials."""

import asyncio
import os
from typing import Any

import httpx2

from tracegrade import jsontext
from tracegrade.metrics.judging.requests import Reply, Request
from tracegrade.metrics.judging.settings import JudgeSettings
from tracegrade.metrics.judging.spending import Use
from tracegrade.metrics.scores import JudgeStopped

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class _Refusal(Exception):
    """An error reply, in the shape that `classify_failure` reads."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(response.text[:300])
        self.response = response
        self.status_code = response.status_code
        self.body = jsontext.parse_or_text(response.text)


class VertexService:
    def __init__(self, settings: JudgeSettings) -> None:
        self._client = httpx2.AsyncClient(timeout=settings.timeout)
        self._location = os.environ.get("GOOGLE_CLOUD_LOCATION") or "us-central1"
        region = "" if self._location == "global" else f"{self._location}-"
        default_url = f"https://{region}aiplatform.googleapis.com"
        self._url = (os.environ.get("GOOGLE_VERTEX_BASE_URL") or default_url).rstrip("/")
        self._project = os.environ.get("GOOGLE_CLOUD_PROJECT")
        self._credentials: Any = None
        self._signing_in = asyncio.Lock()

    def request(self, name: str, inputs: dict[str, Any]) -> Request:
        # It is billed by the character, at a price that no list here holds.
        used = Use()

        async def send() -> Reply:
            async with self._signing_in:
                if not (self._credentials and self._credentials.valid):
                    await asyncio.to_thread(self._sign_in)
            place = f"projects/{self._project}/locations/{self._location}"
            headers = {"content-type": "application/json"}
            self._credentials.apply(headers)
            response = await self._client.post(
                f"{self._url}/v1beta1/{place}:evaluateInstances",
                content=jsontext.dumps({"location": place, **inputs}),
                headers=headers,
            )
            if not response.is_success:
                raise _Refusal(response)
            return Reply(response.text, used)

        return Request(f"vertexai/{name}", jsontext.dumps(inputs), self._url, used, send)

    async def aclose(self) -> None:
        await self._client.aclose()

    def _sign_in(self) -> None:
        import google.auth
        from google.auth.exceptions import DefaultCredentialsError
        from google.auth.transport.requests import Request as TokenRequest

        if self._credentials is None:
            try:
                self._credentials, project = google.auth.default(scopes=[_SCOPE])
            except DefaultCredentialsError as error:
                raise JudgeStopped(
                    "The vertexai/ metrics need Google credentials: run `gcloud auth "
                    f"application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS. {error}"
                ) from None
            self._project = self._project or project
        if not self._project:
            raise JudgeStopped("The vertexai/ metrics need GOOGLE_CLOUD_PROJECT.")
        self._credentials.refresh(TokenRequest())
