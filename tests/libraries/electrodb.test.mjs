// Tests docs/examples/electrodb.toml against ElectroDB.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Entity, Service } from "electrodb";

import { client, send, storedAt, table } from "./harness.mjs";

const Order = new Entity({
  model: { service: "Shop", entity: "Order", version: "1" },
  attributes: {
    orderId: { type: "string" },
    customerId: { type: "string", required: true },
    updatedAt: { type: "string" },
    tags: { type: "set", items: "string" },
    note: { type: "string" },
  },
  indexes: {
    byId: { collection: "orderDetails", pk: { field: "pk", composite: ["orderId"] }, sk: { field: "sk", composite: [] } },
    byCustomer: { index: "gsi1", pk: { field: "gsi1pk", composite: ["customerId"] }, sk: { field: "gsi1sk", composite: ["orderId"] } },
  },
}, { client, table });

const OrderLine = new Entity({
  model: { service: "Shop", entity: "OrderLine", version: "1" },
  attributes: {
    orderId: { type: "string" },
    line: { type: "number", padding: { length: 4, char: "0" } },
    sku: { type: "string", required: true },
    quantity: { type: "number", required: true },
    note: { type: "string" },
  },
  indexes: {
    byOrder: { collection: "orderDetails", pk: { field: "pk", composite: ["orderId"] }, sk: { field: "sk", composite: ["line"] } },
  },
}, { client, table });

const shop = new Service({ Order, OrderLine }, { client, table });
const details = async (orderId) => (await shop.collections.orderDetails({ orderId }).go()).data;

const line = (number) => ({ line: number, sku: `Thé-${number}`, quantity: 2 });

/** Returns the record of an order that was changed on the given day. */
const record = (id, day, lines) => ({
  id,
  customerId: "Zoë-K",
  updatedAt: `2026-03-0${day}T19:00:00+09:00`,
  tags: ["Gift", "Été", "Gift"],
  lines: lines.map(line),
});

/** Returns what ElectroDB should read after that record. */
const expected = (orderId, day, lines) => ({
  Order: [{ orderId, customerId: "Zoë-K", updatedAt: `2026-03-0${day}T10:00:00.000Z`, tags: ["Gift", "Été"] }],
  OrderLine: lines.map((number) => ({ orderId, ...line(number) })),
});

// The lower case of a final sigma depends on its place, and that of a dotted I is two characters.
for (const orderId of ["AbC-É1", "ΟΔΟΣ", "İSTANBUL-ẞ", "주문#1"]) {
  test(`ElectroDB reads the order ${orderId}, and would have written the same items`, async () => {
    await send("orders", record(orderId, 1, [10, 7, 1200]));

    const { Order: [order], OrderLine: lines } = expected(orderId, 1, [7, 10, 1200]);
    assert.deepEqual((await Order.get({ orderId }).go()).data, order);
    assert.deepEqual((await OrderLine.get({ orderId, line: 7 }).go()).data, lines[0]);
    assert.deepEqual((await OrderLine.query.byOrder({ orderId }).gte({ line: 8 }).go()).data, lines.slice(1));
    assert.deepEqual(await details(orderId), { Order: [order], OrderLine: lines });
    // The table of `forebay dev` has no index, so only this comparison covers the index's keys.
    for (const put of [Order.put(order), OrderLine.put(lines[0])]) {
      const { Item } = put.params();
      assert.deepEqual(await storedAt(Item), Item);
    }
  });
}

test("a later row keeps the application's attribute on an order, and replaces the lines", async () => {
  const orderId = "Patched-É";
  await send("orders", record(orderId, 2, [1, 2]));
  await Order.patch({ orderId }).set({ note: "ours" }).add({ tags: ["Rush"] }).go();
  await OrderLine.patch({ orderId, line: 1 }).set({ note: "ours" }).go();
  await send("orders", record(orderId, 1, []), "superseded");

  const patched = await details(orderId);
  assert.deepEqual(new Set(patched.Order[0].tags), new Set(["Gift", "Rush", "Été"]));
  assert.deepEqual([patched.Order[0].note, patched.OrderLine[0].note], ["ours", "ours"]);

  await send("orders", record(orderId, 3, [1, 3]));
  const later = expected(orderId, 3, [1, 3]);
  later.Order[0].note = "ours";
  assert.deepEqual(await details(orderId), later);

  await send("orders", { id: orderId, updatedAt: "2026-03-04T10:00:00Z", deleted: true }, "deleted");
  assert.deepEqual(await details(orderId), { Order: [], OrderLine: [] });
});

test("ids that differ only in case are one order", async () => {
  await send("orders", record("twin", 1, [1]));
  await send("orders", record("TWIN", 2, [2]));

  assert.deepEqual(await details("twin"), expected("TWIN", 2, [2]));
});

test("a line that the application has put is not removed", async () => {
  const orderId = "Put-Line";
  await send("orders", record(orderId, 1, [1, 2]));
  await OrderLine.put({ orderId, ...line(2) }).go();
  await send("orders", record(orderId, 2, []));

  assert.deepEqual(await details(orderId), expected(orderId, 2, [2]));
});

test("an older row wins after the application has put the order", async () => {
  const orderId = "Put-Order";
  await send("orders", record(orderId, 2, [1, 2]));
  await Order.put((await Order.get({ orderId }).go()).data).go();
  await send("orders", record(orderId, 1, [1]));

  assert.deepEqual(await details(orderId), expected(orderId, 1, [1]));
});
