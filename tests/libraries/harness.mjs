// Connects a test to the `forebay dev` that `.ci/libraries` has started.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { DynamoDBDocumentClient, GetCommand } from "@aws-sdk/lib-dynamodb";

const { AWS_ENDPOINT_URL_DYNAMODB: endpoint, FOREBAY_BIN, FOREBAY_TABLE, FOREBAY_URL } = process.env;
// Without an endpoint, the client would call AWS.
assert.match(endpoint ?? "", /^http:\/\/127\.0\.0\.1:\d+/, "run this through `.ci/run libraries`");

export const table = FOREBAY_TABLE;
export const client = DynamoDBDocumentClient.from(new DynamoDBClient({ endpoint }));

/** Posts one record, has it processed, checks its outcome, and returns the receipt. */
export async function send(dataset, record, outcome = "written") {
  const requests = `${FOREBAY_URL}/v1/datasets/${dataset}/requests`;
  const reply = await fetch(requests, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify([record]) });
  const accepted = await reply.text();
  assert.equal(reply.status, 202, accepted);
  execFileSync(FOREBAY_BIN, ["process"], { stdio: "pipe" });
  const receipt = await (await fetch(`${requests}/${JSON.parse(accepted).requestId}`)).json();
  assert.equal(receipt.rows[outcome], 1, JSON.stringify(receipt));
  return receipt;
}

/** Returns the item that is stored under another item's key, without Forebay's tag. */
export async function storedAt({ pk, sk }) {
  const { Item } = await client.send(new GetCommand({ TableName: table, Key: { pk, sk } }));
  assert.ok(Item, `there is no item at ${pk} and ${sk}`);
  return Object.fromEntries(Object.entries(Item).filter(([name]) => !name.startsWith("_forebay_")));
}
