"""A site's proxy: it wants a login, and answers for https hosts itself, under a private CA. It connects nowhere."""

from __future__ import annotations

import base64
import posixpath
import secrets
import ssl
import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Gateway(ThreadingHTTPServer):
    """`content` gives the bytes at HOST/PATH, or None. `served` lists each HOST/PATH that it gave."""

    request_queue_size = 128

    def __init__(self, folder: Path, content: Callable[[str], bytes | None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        folder.mkdir(parents=True, exist_ok=True)
        self.content, self.served = content, list[str]()
        self.password = f"p@ss/{secrets.token_hex(8)}"
        self.ca_file = folder / "ca.pem"
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._lock = threading.Lock()
        self.ca_file.write_bytes(self._certificate(None))
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def url(self, address: str = "127.0.0.1") -> str:
        return f"http://fleet:{quote(self.password, safe='')}@{address}:{self.server_port}"

    def handle_error(self, *_: Any) -> None:
        """A client that does not trust the CA hangs up, and says so itself."""

    def context(self, host: str) -> ssl.SSLContext:
        key = self._key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        context, chain = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.ca_file.with_name("server.pem")
        with self._lock:
            chain.write_bytes(self._certificate(host) + key)
            context.load_cert_chain(chain)
        return context

    def _certificate(self, host: str | None) -> bytes:
        """The CA's own where there is no host."""
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={name}") for name in ("Lab CA", host or "Lab CA"))
        now, public = datetime.now(UTC), self._key.public_key()
        builder = x509.CertificateBuilder(
            issuer, subject, public, x509.random_serial_number(), now - timedelta(1), now + timedelta(1)
        )
        builder = builder.add_extension(x509.BasicConstraints(ca=host is None, path_length=None), critical=True)
        if host:
            builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
            builder = builder.add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(public), critical=False)
        else:
            builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
            builder = builder.add_extension(x509.KeyUsage(*[False] * 5, True, True, False, False), critical=True)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Gateway
    tunnel: str | None = None

    def do_CONNECT(self) -> None:
        login = base64.b64encode(f"fleet:{self.server.password}".encode()).decode()
        if self.headers.get("Proxy-Authorization") != f"Basic {login}":
            self._answer(407, b"", {"Proxy-Authenticate": 'Basic realm="lab"'})
            return
        self.send_response(200)
        self.end_headers()
        self.tunnel, self.close_connection = self.path.rpartition(":")[0], False
        self.request = self.server.context(self.tunnel).wrap_socket(self.connection, server_side=True)
        self.setup()

    def do_GET(self) -> None:
        if not self.tunnel:
            self._answer(403, b"")
            return
        path = self.tunnel + posixpath.normpath("/" + unquote(self.path.partition("?")[0]).lstrip("/"))
        body = self.server.content(path)
        self.server.served += [path] * (body is not None)
        self._answer(404 if body is None else 200, body or b"")

    do_HEAD = do_GET

    def finish(self) -> None:
        super().finish()
        self.request.close()

    def _answer(self, status: int, body: bytes, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_args: Any) -> None:
        """`served` has what a test asks about."""
