"""Deploys a package with the real SAM CLI, and sends rows through the stack."""

import hashlib
import hmac
import json
import unittest
from urllib.request import Request, urlopen

from harness import FAILING_WRITES, StackTest, aws, wait_for

ROLE = "arn:aws:iam::111122223333:role/acme-export"
PRODUCTS = f"""
[datasets.products]
table = "Products"
write = "replace"
inbox = true
shared_keys = true
partition_key = {{ name = "sku", value = "{{sku}}" }}

[senders.acme]
datasets = ["products"]
inbox_roles = ["{ROLE}"]
signature = "github"
webhook_secrets = [{{ secrets_manager = "shop/acme" }}]

[senders.globex]
datasets = ["products"]
signature = "github"
webhook_secrets = [{{ env = "GLOBEX" }}]
"""


class Sam(StackTest):
    def test_the_schedules_write_rows_and_retry_them(self) -> None:
        self.start("scheduled")
        self.forebay("init")
        self.package()
        self.sam_deploy(
            "deploy/template.yaml", RetrySchedule="rate(1 minute)", AlarmEmail="ops@example.com"
        )
        FAILING_WRITES.write_text("flaky")
        request = self.send("a", "flaky")
        self.assertEqual(self.on_stack("status")["datasets"][0]["backlog"], 1)

        self.wait_for_status(request, "retrying")
        self.assertEqual(self.devices(), ["a"])
        FAILING_WRITES.unlink()
        self.wait_for_status(request, "completed")
        self.assertEqual(self.devices(), ["a", "flaky"])

        checks = self.on_stack("doctor", "--token", self.token["token"])["checks"]
        self.assertEqual([check for check in checks if check["result"] != "passed"], [])

    def test_arrivals_are_written_with_the_tables_secrets_and_roles_of_the_settings(self) -> None:
        self.start("arrivals")
        aws("secretsmanager").create_secret(Name="shop/acme", SecretString="acme's secret")
        aws("dynamodb").create_table(
            TableName="Products",
            KeySchema=[{"AttributeName": "sku", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "sku", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )
        self.write("config/forebay.toml", PRODUCTS)
        self.package()
        # The schedule never fires during the test, so only the queue can start a run.
        self.sam_deploy(
            "deploy/template.yaml",
            ProcessOnArrival="true",
            ProcessSchedule="rate(1 day)",
            SecretGlobex="globex-secret",
        )

        outputs = self.outputs()
        for sku, secret in [("A", b"acme's secret"), ("G", b"globex-secret")]:
            body = json.dumps({"sku": sku}).encode()
            signature = "sha256=" + hmac.new(secret, body, hashlib.sha256).hexdigest()
            headers = {"Content-Type": "application/json", "X-Hub-Signature-256": signature}
            url = outputs["ApiUrl"] + "/v1/datasets/products/requests"
            with urlopen(Request(url, body, headers)) as reply:
                self.assertEqual(reply.status, 202)
        bucket = outputs["BucketName"]
        aws("s3").put_object(Bucket=bucket, Key="inbox/products/acme/a.csv", Body=b"sku\nF\n")

        def skus() -> list[str]:
            items = aws("dynamodb").scan(TableName="Products")["Items"]
            return sorted(item["sku"]["S"] for item in items)

        wait_for("writing on arrival", lambda: skus() == ["A", "F", "G"], seconds=40)
        policy = json.loads(aws("s3").get_bucket_policy(Bucket=bucket)["Policy"])
        self.assertEqual(policy["Statement"][1]["Principal"], {"AWS": [ROLE]})
        self.assertEqual(
            policy["Statement"][1]["Resource"], [f"arn:aws:s3:::{bucket}/inbox/products/acme/*"]
        )

        self.on_stack("sender", "add", "north", "--dataset", "products")
        link = self.on_stack("sender", "link", "north")
        with urlopen(link["url"]) as page:
            self.assertIn(b"upload/page.js", page.read())
        self.write("north.csv", "sku\nN\n")
        self.on_stack("send", "north.csv", "--token", link["token"])
        wait_for("the added sender's row", lambda: "N" in skus(), seconds=40)

        self.write("config/forebay.toml", PRODUCTS.replace("senders.globex", "senders.NORTH"))
        change = self.on_stack("check", status=1)["changes"][0]
        self.assertIn("the name of the added sender `north`", change["description"])
        self.write("config/forebay.toml", PRODUCTS.replace('"{sku}"', '"SKU#{sku}"'))
        self.assertTrue(self.on_stack("check", status=1)["changes"][0]["isBreaking"])


if __name__ == "__main__":
    unittest.main()
