"""Starts and commands the stand-in for S3, DynamoDB and Lambda's Invoke."""

import json
import ssl
import subprocess
from collections import Counter
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

from . import BENCHES, BenchmarkError


class Stores:
    def __init__(self, scratch: Path) -> None:
        key, certificate = make_certificates(scratch)
        self.authority = scratch / "ca.pem"
        self.bundle = scratch / "bundle.pem"
        system = Path(ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt")
        self.bundle.write_bytes(system.read_bytes() + self.authority.read_bytes())
        heap = ["--max-old-space-size=3072", "--max-semi-space-size=64"]
        command = ["node", *heap, str(BENCHES / "standin/server.mjs"), str(key), str(certificate)]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self._process.stdout
        self._port, self._tls_port = map(int, self._process.stdout.readline().split())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def url(self, *, tls: bool) -> str:
        return f"https://127.0.0.1:{self._tls_port}" if tls else f"http://127.0.0.1:{self._port}"

    def command(self, name: str, **arguments: object) -> Any:
        """Runs one of the commands in standin/world.mjs."""
        connection = HTTPConnection("127.0.0.1", self._port)
        try:
            connection.request("POST", f"/_control/{name}", json.dumps(arguments).encode())
            return json.load(connection.getresponse())
        except ConnectionError as error:
            raise BenchmarkError("the stand-in has exited; its reason is above") from error
        finally:
            connection.close()

    def reset(self, *, latency_ms: int) -> None:
        self.command("reset")
        self.command("latency", milliseconds=latency_ms)

    def take_counts(self) -> Counter[str]:
        """Returns the calls and billed units since they were last taken."""
        return Counter(self.command("counts"))


def make_certificates(folder: Path) -> tuple[Path, Path]:
    """Writes ca.pem, and returns a key and a certificate for 127.0.0.1 that it signed."""
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1"
    for arguments in (
        "-subj /CN=bench -keyout ca.key -out ca.pem -addext keyUsage=critical,keyCertSign",
        "-subj /CN=127.0.0.1 -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        command = f"{request} {arguments}".split()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "server.key", folder / "server.pem"
