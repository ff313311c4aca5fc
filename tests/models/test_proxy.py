"""A proxy on loopback, in front of a scripted endpoint with a certificate of its own."""

import select
import socket
import socketserver
import ssl
import subprocess
import threading

import pytest
from helpers import program

from vivid_exp import ConfigError

KEY, TOKEN = "sk-very-secret-0123456789", "gateway-secret-9876"
SECRETS = ("model.api_key_env=OWN_KEY", "+model.headers.X-Token='${oc.env:OWN_TOKEN}'")


class Proxy(socketserver.ThreadingTCPServer):
    """It sends everything to one port on loopback, whatever host was asked for, and keeps all that it is sent."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.seen, self.target = b"", None

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", self.server.target)) as target:
                while data := (source := select.select([self.request, target], [], [])[0][0]).recv(65536):
                    self.server.seen += data if source is self.request else b""
                    if data.startswith(b"CONNECT"):
                        self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                    else:
                        (target if source is self.request else self.request).sendall(data)


@pytest.fixture
def proxy(monkeypatch):
    with Proxy() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://user:proxy-password@127.0.0.1:{server.server_address[1]}")
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("OWN_KEY", KEY)
        monkeypatch.setenv("OWN_TOKEN", TOKEN)
        yield server
        server.shutdown()


@pytest.fixture
def secure(serve, proxy):
    names = ["-subj", "/CN=service.test", "-addext", "subjectAltName=DNS:service.test"]
    make = [
        program("openssl"),
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        "key.pem",
        "-out",
        "cert.pem",
    ]
    subprocess.run([*make, *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    endpoint = serve(lambda call: "Biết ơn.", tls=tls)
    proxy.target = endpoint.port
    return endpoint


def test_secrets_cross_a_proxy_only_inside_the_tunnel(lab, proxy, secure, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
    assert lab.run("model.base_url=https://service.test/v1", *SECRETS).complete
    assert {(call.headers["authorization"], call.headers["x-token"]) for call in secure.calls} == {
        (f"Bearer {KEY}", TOKEN)
    }
    assert proxy.seen.startswith(b"CONNECT service.test:443")
    assert [secret for secret in (KEY, TOKEN, "/v1/") if secret.encode() in proxy.seen] == []


def test_an_unknown_certificate_gets_no_request(lab, secure):
    with pytest.raises(ConfigError, match=r"(?i)Cannot reach.*certificate"):
        lab.run("model.base_url=https://service.test/v1", "model.max_attempts=1", *SECRETS)
    assert secure.calls == secure.listings == []


def test_plain_http_takes_the_proxy_only_without_a_secret(lab, proxy, monkeypatch):
    resolve, proxy.target = socket.getaddrinfo, lab.model.port
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *more, **options: resolve("127.0.0.1", *more, **options))
    address = f"model.base_url=http://service.test:{lab.model.port}/v1"
    for seed, secret in enumerate(SECRETS, start=1):
        assert lab.run(address, secret, f"seed={seed}").complete
    assert proxy.seen == b""
    assert lab.run(address).complete
    assert b"POST http://service.test" in proxy.seen
