"""One instance of a Lambda function: its process, and the Runtime API that feeds it."""

import json
import re
import selectors
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from . import BenchmarkError, Json

ACCEPTED = b"HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n"


class Function:
    """The API is served on the calling thread, so that a cold start includes no thread switch."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._connections: dict[int, socket.socket] = {}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        api = {"AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{self._listener.getsockname()[1]}"}
        self._name = command[-1]
        self.started = time.perf_counter()
        self.answered = self.started
        self._process = subprocess.Popen(
            command, env={**environment, **api}, stdout=self._log, stderr=self._log
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._selector.close()
        self._log.close()
        for connection in (self._listener, *self._connections.values()):
            connection.close()

    def invoke(self, event: bytes, seconds: float = 300) -> Json:
        """Hands over one event, with `seconds` until its deadline, and returns the result."""
        give_up = time.monotonic() + seconds + 1
        connection, _ = self._request(give_up, b"/next")
        head = (
            "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n"
            f"content-length: {len(event)}\r\n"
            f"lambda-runtime-aws-request-id: {uuid.uuid4()}\r\n"
            f"lambda-runtime-deadline-ms: {int((time.time() + seconds) * 1000)}\r\n"
            "lambda-runtime-invoked-function-arn: "
            "arn:aws:lambda:us-east-1:123456789012:function:bench\r\n\r\n"
        )
        connection.sendall(head.encode() + event)
        connection, body = self._request(give_up, b"/response")
        self.answered = time.perf_counter()
        connection.sendall(ACCEPTED)
        result: Json = json.loads(body)
        return result

    def cpu_seconds(self) -> float:
        """Returns the CPU time of all threads, from the clock of clock_getcpuclockid(3)."""
        return time.clock_gettime((~self._process.pid << 3) | 2)

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def _request(self, give_up: float, ending: bytes) -> tuple[socket.socket, bytes]:
        while self._process.poll() is None and time.monotonic() < give_up:
            for key, _ in self._selector.select(0.5):
                if key.fileobj is self._listener:
                    connection = self._listener.accept()[0]
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._connections[connection.fileno()] = connection
                    self._selector.register(connection, selectors.EVENT_READ)
                elif request := read_request(connection := self._connections[key.fd]):
                    if not request[0].endswith(ending):
                        raise self._failure(f"sent {request}")
                    return connection, request[1]
                else:
                    self._selector.unregister(connection)
        raise self._failure("timed out" if self._process.poll() is None else "exited")

    def _failure(self, what: str) -> BenchmarkError:
        self._log.seek(0)
        log = self._log.read()[-2000:].decode(errors="replace")
        return BenchmarkError(f"{self._name} {what}. Its log ends:\n{log}")


def read_request(connection: socket.socket) -> tuple[bytes, bytes] | None:
    """Returns the path and the body of the next request, unless the connection is closed."""
    data = b""
    while chunk := connection.recv(65536):
        data += chunk
        head, complete, body = data.partition(b"\r\n\r\n")
        length = re.search(rb"content-length: (\d+)", head.lower())
        if complete and len(body) >= (int(length[1]) if length else 0):
            return head.split(b" ", 2)[1], body
    return None
