"""Deploys a package with the real OpenTofu and the real CDK."""

import json
import os
import unittest

from harness import StackTest, aws

ROOT_MODULE = """
provider "aws" {
  s3_use_path_style = true
}

module "forebay" {
  source             = "./deploy"
  name               = "terraform"
  token_sha256       = "HASH"
  process_on_arrival = true
  receipt_days       = 7
}

output "table" {
  value = module.forebay.table_name
}
"""

APP = """
import { App, Stack } from "aws-cdk-lib";
import { CfnParameter } from "aws-cdk-lib/aws-ssm";
import { ForebayStack } from "./deploy/forebay";

const app = new App();
const forebay = new ForebayStack(app, "cdk", {
  tokenSha256: "HASH",
  processOnArrival: true,
  receiptDays: 7,
});

const own = new Stack(app, "own");
new CfnParameter(own, "Table", { name: "table", type: "String", value: forebay.tableName });
new CfnParameter(own, "Url", { name: "url", type: "String", value: forebay.apiUrl });
"""


class Wrappers(StackTest):
    def assert_takes_rows_and_new_settings(self, *deploy: str) -> None:
        self.assertEqual(self.outputs()["ReceiptDays"], "7")
        self.wait_for_status(self.send("a"), "completed")

        settings = self.folder / "config/forebay.toml"
        settings.write_text(settings.read_text().replace('"number" }', '"number", min = 2 }'))
        self.package()
        self.run_in(self.folder, *deploy)
        self.wait_for_status(self.send("b"), "completed_with_errors")
        self.assertEqual(self.devices(), ["a"])

    def test_opentofu_validates_and_applies_the_module(self) -> None:
        self.start("terraform")
        self.forebay("init")
        self.package("--for", "terraform")
        self.write("main.tf", ROOT_MODULE.replace("HASH", self.token["sha256"]))
        self.run_in(self.folder, "tofu", "fmt", "-check", "-diff", "deploy")
        for command in [["init"], ["validate"], ["apply", "-auto-approve"]]:
            self.run_in(self.folder, "tofu", *command)

        table = self.run_in(self.folder, "tofu", "output", "-raw", "table")
        self.assertEqual(table, self.outputs()["TableName"])
        self.assert_takes_rows_and_new_settings("tofu", "apply", "-auto-approve")
        self.run_in(self.folder, "tofu", "plan", "-detailed-exitcode")

    def test_cdk_synthesises_and_deploys_the_stack(self) -> None:
        self.start("cdk")
        self.forebay("init")
        self.package("--for", "cdk")
        self.write("cdk.json", json.dumps({"app": "npx tsx app.ts", "notices": False}))
        (self.folder / "node_modules").symlink_to(os.environ["CDK_MODULES"])
        # A token in place of its hash must not reach the template.
        self.write("app.ts", APP.replace("HASH", self.token["token"]))
        self.run_in(self.folder, "npx", "tsx", "app.ts", status=1)

        self.write("app.ts", APP.replace("HASH", self.token["sha256"]))
        types = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext"]
        self.run_in(self.folder, "npx", "tsc", *types, "app.ts")
        self.run_in(self.folder, "npx", "cdk", "synth", "--quiet")
        self.run_in(self.folder, "cfn-lint", "cdk.out/cdk.template.json", "cdk.out/own.template.json")

        deploy = ["npx", "cdk", "deploy", "--all", "--require-approval", "never"]
        self.run_in(self.folder, "npx", "cdk", "bootstrap")
        self.run_in(self.folder, *deploy)
        table, url = (aws("ssm").get_parameter(Name=name)["Parameter"] for name in ["table", "url"])
        self.assertEqual(table["Value"], self.outputs()["TableName"])
        self.assertIn(".execute-api.", url["Value"])
        self.assert_takes_rows_and_new_settings(*deploy)


if __name__ == "__main__":
    unittest.main()
