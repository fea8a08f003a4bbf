"""What a secured Pulsar trusts: certificates, signed tokens, passwords and an OAuth2 issuer."""

import base64
import hmac
import json
import secrets
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self
from urllib.parse import parse_qsl

from harness.certificates import Certificates


class Credentials(Certificates):
    """The folder that `services/cluster` calls SECRETS. `user` has a certificate and `password`."""

    def __init__(self, folder: Path, user: str) -> None:
        super().__init__(folder, user=user)
        self._key = secrets.token_bytes(32)
        (folder / "token.key").write_bytes(self._key)
        for role in "admin", "proxy":
            (folder / f"{role}.token").write_text(self.token(role))
        hashed = subprocess.check_output(["openssl", "passwd", "-apr1", self.password], text=True)
        (folder / "htpasswd").write_text(f"{user}:{hashed}")

    def token(self, role: str, seconds: int = 3600) -> str:
        parts = {"alg": "HS256"}, {"sub": role, "exp": int(time.time()) + seconds}
        signed = b".".join(_base64(json.dumps(part).encode()) for part in parts)
        return (signed + b"." + _base64(hmac.digest(self._key, signed, "sha256"))).decode()


class Issuer(ThreadingHTTPServer):
    """Grants a token for the role `client_id` to whoever knows `credentials.password`."""

    def __init__(self, credentials: Credentials, token_seconds: int) -> None:
        super().__init__(("127.0.0.1", 0), _IssuerHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.credentials, self.token_seconds = credentials, token_seconds
        self.grants: list[dict[str, str]] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _IssuerHandler(BaseHTTPRequestHandler):
    server: Issuer

    def do_GET(self) -> None:
        found = self.path == "/.well-known/openid-configuration"
        self._reply(200 if found else 404, {"token_endpoint": f"{self.server.url}/token"})

    def do_POST(self) -> None:
        issuer = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if form["client_secret"] != issuer.credentials.password:
            self._reply(401, {"error": "invalid_client", "error_description": str(form)})
            return
        issuer.grants.append(form)
        token = issuer.credentials.token(form["client_id"], issuer.token_seconds)
        self._reply(200, {"access_token": token, "expires_in": issuer.token_seconds})

    def _reply(self, status: int, body: object) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: object, **__: object) -> None:
        pass


def _base64(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
