"""A JSON API on loopback."""

import http.client
import json
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from bench.harness import PATIENCE_SECONDS, Failure


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str

    def get(self, path: str) -> Any:
        return self.request("GET", path, None)

    def post(self, path: str, body: object) -> Any:
        return self.request("POST", path, json.dumps(body))

    def request(self, method: str, path: str, body: str | None) -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        # Not urllib, which would send loopback requests to any proxy that the environment names.
        address = self.url.removeprefix("http://")
        with closing(http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            text = response.read().decode()
        if response.status != 200:
            raise Failure(f"{method} {path} answered {response.status}: {text}")
        return json.loads(text)
