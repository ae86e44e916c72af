"""A user's repository, and the emulated AWS account to which it deploys."""

import json
import os
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

import boto3

FAILING_WRITES = Path(os.environ["FAILING_WRITES"])
# A command from a wheel has its functions. Any other is given them.
FUNCTIONS = os.environ.get("FOREBAY_FUNCTIONS")


def aws(service: Any) -> Any:
    return boto3.client(service)


def wait_for(what: str, is_so: Callable[[], object], seconds: int = 150) -> None:
    deadline = time.monotonic() + seconds
    while not is_so():
        assert time.monotonic() < deadline, f"{what} did not happen in {seconds} seconds"
        time.sleep(0.3)


class StackTest(unittest.TestCase):
    """Each test has a folder and a stack of its own."""

    maxDiff = None

    def start(self, stack: str) -> None:
        self.stack = stack
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.addCleanup(FAILING_WRITES.unlink, missing_ok=True)
        self.token = json.loads(self.forebay("token", "--json"))

    def run_in(self, folder: Path, *command: str | Path, status: int = 0) -> str:
        """Runs a command, checks its exit status, and returns its output."""
        ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        self.assertEqual(ran.returncode, status, f"{command}\n{ran.stdout}\n{ran.stderr}")
        return ran.stdout

    def forebay(self, *arguments: str, status: int = 0) -> str:
        return self.run_in(self.folder, os.environ["FOREBAY_BIN"], *arguments, status=status)

    def on_stack(self, *arguments: str, status: int = 0) -> Any:
        return json.loads(self.forebay(*arguments, "--stack", self.stack, "--json", status=status))

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)

    def package(self, *flags: str) -> None:
        self.forebay("package", *flags, *(["--functions", FUNCTIONS] if FUNCTIONS else []))

    def sam_deploy(self, template: str | Path, **parameters: str) -> None:
        parameters["TokenSha256"] = self.token["sha256"]
        self.run_in(
            self.folder,
            *("sam", "deploy", "--template", template, "--stack-name", self.stack, "--resolve-s3"),
            *("--capabilities", "CAPABILITY_IAM", "--parameter-overrides"),
            *(f'{name}="{value}"' for name, value in parameters.items()),
        )

    def outputs(self) -> dict[str, str]:
        (stack,) = aws("cloudformation").describe_stacks(StackName=self.stack)["Stacks"]
        self.assertIn(stack["StackStatus"], ["CREATE_COMPLETE", "UPDATE_COMPLETE"])
        return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}

    def send(self, *devices: str) -> str:
        """Posts a reading of each device through the HTTP API, and returns the request's id."""
        rows = [{"deviceId": name, "time": "2026-03-01T10:00:00Z", "score": 1} for name in devices]
        self.write("rows.json", json.dumps(rows))
        flags = ["--dataset", "readings", "--token", self.token["token"]]
        return str(self.on_stack("send", "rows.json", *flags)["requestId"])

    def status(self, request: str) -> str:
        return str(self.on_stack("status", request)["status"])

    def wait_for_status(self, request: str, status: str, seconds: int = 150) -> None:
        wait_for(f"the status {status}", lambda: self.status(request) == status, seconds)

    def invoke(self, function: str) -> None:
        reply = aws("lambda").invoke(FunctionName=f"{self.stack}-{function}", Payload=b"{}")
        self.assertNotIn("FunctionError", reply, reply["Payload"].read())

    def devices(self) -> list[str]:
        items = aws("dynamodb").scan(TableName=self.outputs()["TableName"])["Items"]
        return sorted(item["deviceId"]["S"] for item in items)
