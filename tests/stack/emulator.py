"""Starts MiniStack, with the workarounds that let it run a package as it was written.

docs/internals/testing.md lists them, and what each leaves unproven.
"""

import io
import json
import os
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from ministack import app
from ministack.services import dynamodb, lambda_svc
from ministack.services.cloudformation import helpers
from samtranslator.translator import transform as sam

ENDPOINT = os.environ["AWS_ENDPOINT_URL"]
# While this file exists, DynamoDB fails every write that has the file's text in it.
FAILING_WRITES = Path(os.environ["FAILING_WRITES"])

transform = sam.transform
function_variables = lambda_svc._provided_worker_env
read_document = helpers._resolve_document
call_dynamodb = dynamodb.handle_request


def adapted_template(*arguments: Any) -> Any:
    template = transform(*arguments)
    resources = template["Resources"]
    # SAM also deploys a stack of its own, for its bucket.
    if "Api" not in resources:
        return template

    # MiniStack ignores an HTTP API's OpenAPI body, so its routes become resources.
    for path, methods in resources["Api"]["Properties"]["Body"]["paths"].items():
        assert path == "$default", path
        (method,) = methods.values()
        integration = method["x-amazon-apigateway-integration"]
        resources["Integration"] = {
            "Type": "AWS::ApiGatewayV2::Integration",
            "Properties": {
                "ApiId": {"Ref": "Api"},
                "IntegrationType": integration["type"].upper(),
                "IntegrationUri": integration["uri"],
                "PayloadFormatVersion": integration["payloadFormatVersion"],
            },
        }
        resources["Route"] = {
            "Type": "AWS::ApiGatewayV2::Route",
            "Properties": {
                "ApiId": {"Ref": "Api"},
                "RouteKey": path,
                "Target": {"Fn::Sub": "integrations/${Integration}"},
            },
        }
    url = ENDPOINT + "/_aws/execute-api/${Api}/$default"
    template["Outputs"]["ApiUrl"]["Value"] = {"Fn::Sub": url}

    # Release 0.2.0 has this type, which MiniStack does not know.
    for resource in resources.values():
        if resource["Type"] == "AWS::IAM::RolePolicy":
            resource["Type"] = "AWS::IAM::Policy"
            resource["Properties"]["Roles"] = [resource["Properties"].pop("RoleName")]
    return template


def variables_with_layers(config: Any, *arguments: Any) -> Any:
    """Unpacks the function's layers, because MiniStack puts nothing under /opt."""
    opt = tempfile.mkdtemp()
    for layer in config["Layers"]:
        zipfile.ZipFile(io.BytesIO(lambda_svc._resolve_layer_zip(layer))).extractall(opt)
    variables = function_variables(config, *arguments)
    variables["FOREBAY_CONFIG"] = variables["FOREBAY_CONFIG"].replace("/opt/", f"{opt}/")
    return variables


def document_by_either_url(parameters: Any, body: str, url: str, label: str) -> Any:
    """Moves a bucket's name from the host to the path, where MiniStack looks for it."""
    host, _, key = helpers._p(parameters, url).removeprefix("https://").partition("/")
    if ".s3." in host:
        parameters = {**parameters, url: [f"{ENDPOINT}/{host.partition('.s3.')[0]}/{key}"]}
    return read_document(parameters, body, url, label)


async def dynamodb_with_faults(method: str, path: str, headers: Any, body: bytes, *rest: Any) -> Any:
    is_write = headers.get("x-amz-target", "").endswith(("PutItem", "UpdateItem", "Statement"))
    if is_write and FAILING_WRITES.exists() and FAILING_WRITES.read_bytes() in body:
        error = {"__type": "com.amazonaws.dynamodb.v20120810#InternalServerError"}
        return 500, {"Content-Type": "application/x-amz-json-1.0"}, json.dumps(error).encode()
    return await call_dynamodb(method, path, headers, body, *rest)


sam.transform = adapted_template
lambda_svc._provided_worker_env = variables_with_layers
helpers._resolve_document = document_by_either_url
dynamodb.handle_request = dynamodb_with_faults
app.main()
