// Tests docs/examples/dynamodb-toolbox.toml against DynamoDB-Toolbox.
import assert from "node:assert/strict";
import { test } from "node:test";

import {
  $add, Entity, GetItemCommand, PutItemCommand, QueryCommand, Table, UpdateItemCommand,
  binary, item, map, number, set, string,
} from "dynamodb-toolbox";

import { client, send, storedAt, table } from "./harness.mjs";

const Shop = new Table({
  name: table,
  documentClient: client,
  partitionKey: { name: "pk", type: "string" },
  sortKey: { name: "sk", type: "string" },
});

const Customer = new Entity({
  name: "Customer",
  table: Shop,
  schema: item({
    id: string().key(),
    name: string(),
    tags: set(string()).optional(),
    storeIds: set(number()).optional(),
    avatar: binary().optional(),
    address: map({ city: string(), postcode: string().optional() }).optional(),
    note: string().optional(),
  }),
  computeKey: ({ id }) => ({ pk: `CUSTOMER#${id}`, sk: "PROFILE" }),
});

const get = async (id) => (await Customer.build(GetItemCommand).key({ id }).send()).Item;

const record = (id, revision) => ({
  id,
  revision,
  name: `Zoë ${revision}`,
  tags: ["VIP", "Été", "VIP"],
  storeIds: [7, "12", 7.0],
  avatar: "AP+A",
  address: { city: "서울", zip: "04524", floor: 3 },
});

/** Returns what DynamoDB-Toolbox should read after that record, given the receipts of the first and last rows. */
const expected = (id, revision, first, last = first) => ({
  id,
  name: `Zoë ${revision}`,
  tags: new Set(["VIP", "Été"]),
  storeIds: new Set([7, 12]),
  avatar: new Uint8Array([0, 255, 128]),
  address: { city: "서울", postcode: "04524" },
  created: new Date(first.receivedAt).toISOString(),
  modified: new Date(last.receivedAt).toISOString(),
});

test("DynamoDB-Toolbox reads a customer, and would have written the same item", async () => {
  const id = "AbC-É1";
  const customer = expected(id, 1, await send("customers", record(id, 1)));

  assert.deepEqual(await get(id), customer);
  const { Items } = await Shop.build(QueryCommand).query({ partition: `CUSTOMER#${id}` }).entities(Customer).send();
  assert.deepEqual(Items, [customer]);
  const { Item } = Customer.build(PutItemCommand).item(customer).params();
  assert.deepEqual(await storedAt(Item), Item);
});

test("an empty list and a null are read as absent", async () => {
  await send("customers", { id: "bare", revision: 1, name: "Zoë", tags: [], avatar: null, address: null });

  assert.deepEqual(Object.keys(await get("bare")).sort(), ["created", "id", "modified", "name"]);
});

test("a later row keeps the time of creation and the application's attribute", async () => {
  const id = "Updated-É";
  const first = await send("customers", record(id, 2));
  await Customer.build(UpdateItemCommand).item({ id, note: "ours", tags: $add(new Set(["Rush"])) }).send();
  await send("customers", record(id, 1), "superseded");

  const updated = await get(id);
  const tags = new Set(["VIP", "Été", "Rush"]);
  assert.deepEqual(updated, { ...expected(id, 2, first), note: "ours", tags, modified: updated.modified });

  const last = await send("customers", record(id, 3));
  assert.notEqual(last.receivedAt, first.receivedAt);
  assert.deepEqual(await get(id), { ...expected(id, 3, first, last), note: "ours" });
});

test("an older row wins after the application has put the customer, and keeps its time of creation", async () => {
  const id = "Put-É";
  const created = "2020-01-01T00:00:00.000Z";
  await send("customers", record(id, 2));
  await Customer.build(PutItemCommand).item({ id, name: "ours", created }).send();
  const older = await send("customers", record(id, 1));

  assert.deepEqual(await get(id), { ...expected(id, 1, older), created });
});
