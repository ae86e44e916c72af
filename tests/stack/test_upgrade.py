"""Updates a stack of release 0.2.0 that holds archived, rejected, failed and pending rows."""

import os
import shutil
import unittest
from pathlib import Path

from harness import FAILING_WRITES, StackTest, aws

RELEASED = Path(os.environ["RELEASED_BUILD"])
RELEASED_SETTINGS = RELEASED / "../../config/forebay.toml"
# No schedule fires during the test, so each row stays where it is until the test runs a function.
IDLE = {"ProcessSchedule": "rate(1 day)", "RetrySchedule": "rate(1 day)"}
STATEFUL = ["Api", "Bucket", "DataTable", "StateTable", "AlarmTopic", "ProcessLogs", "ApiLogs"]


class Upgrade(StackTest):
    def physical_ids(self) -> dict[str, str]:
        listed = aws("cloudformation").describe_stack_resources(StackName=self.stack)
        ids = {one["LogicalResourceId"]: one["PhysicalResourceId"] for one in listed["StackResources"]}
        return {name: ids[name] for name in STATEFUL}

    def objects(self) -> dict[str, str]:
        listed = aws("s3").list_objects_v2(Bucket=self.outputs()["BucketName"])["Contents"]
        return {one["Key"]: one["ETag"] for one in listed}

    def assert_loses_no_row(self, template: str | Path) -> None:
        self.sam_deploy(RELEASED / "template.yaml", **IDLE)
        FAILING_WRITES.write_text("flaky")
        archived, rejected, failed = self.send("archived"), self.send(""), self.send("flaky")
        self.invoke("process")
        FAILING_WRITES.unlink()
        pending = self.send("pending")
        requests = [archived, rejected, failed, pending]
        statuses = ["completed", "completed_with_errors", "retrying", "pending"]
        self.assertEqual([self.status(request) for request in requests], statuses)
        self.assertIn("upgrade the stack", self.on_stack("retry", status=1)["error"])

        self.assertEqual(self.on_stack("check", "--config", str(RELEASED_SETTINGS))["changes"], [])
        ids, objects = self.physical_ids(), self.objects()
        self.assertEqual(
            {key.split("/")[0] for key in objects} - {"idempotency"},
            {"archive", "rejected", "failed", "pending"},
        )

        self.sam_deploy(template, **IDLE)
        self.assertIn("ForebayVersion", self.outputs())
        self.assertEqual((self.physical_ids(), self.objects()), (ids, objects))
        self.assertEqual([self.status(request) for request in requests], statuses)
        self.invoke("process")
        self.invoke("retry")
        self.assertEqual([self.status(failed), self.status(pending)], ["completed"] * 2)
        self.assertEqual(self.devices(), ["archived", "flaky", "pending"])
        self.assertEqual(self.on_stack("rows", rejected)["rows"][0]["code"], "empty_key")

        table = self.outputs()["TableName"]
        for item in aws("dynamodb").scan(TableName=table)["Items"]:
            aws("dynamodb").delete_item(TableName=table, Key={"pk": item["pk"], "sk": item["sk"]})
        self.on_stack("replay", "--request", archived, "--recreate")
        self.invoke("process")
        self.assertEqual(self.devices(), ["archived"])

    def test_to_a_package(self) -> None:
        self.start("to-package")
        shutil.copytree(RELEASED_SETTINGS.parent, self.folder / "config")
        self.package()
        self.assert_loses_no_row("deploy/template.yaml")

    def test_to_the_checkouts_build(self) -> None:
        self.start("to-checkout")
        self.assert_loses_no_row(Path(os.environ["FOREBAY_SAM_BUILD"]) / "template.yaml")


if __name__ == "__main__":
    unittest.main()
