// DynamoDB's calls, on tables whose keys are the strings pk and sk.
import { condition, statement, update } from "./expressions.mjs";

const PAGE_BYTES = 1 << 20;
const FAILED = "The conditional request failed";
const KEY_CONDITIONS = [
  "#key = :partition",
  "pk = :partition AND sk BETWEEN :first AND :last",
  "#p = :p AND begins_with(#s, :prefix)",
];

export function sizeOf(item) {
  let size = 0;
  for (const name in item) {
    const { N, BOOL, SS, NS } = item[name];
    const S = item[name].S ?? (SS ?? NS)?.join("");
    if ((S ?? N ?? BOOL) === undefined) throw new Error(`the type of ${name} is not understood`);
    size += name.length + (S !== undefined ? Buffer.byteLength(S) : N ? Math.ceil(N.length / 2) + 1 : 1);
  }
  return size;
}

/** Items are kept as JSON text, because a million objects would slow the garbage collector. */
class Table {
  #partitions = new Map();
  /** Caches each partition's sort keys in order, until a key is added or deleted. */
  #sorted = new Map();
  /** The time at which each partition last had an item stored, in epoch milliseconds. */
  writtenAt = new Map();

  constructor(name, meter) {
    Object.assign(this, { name, meter });
  }

  #entry(key) {
    return this.#partitions.get(key.pk.S)?.get(key.sk.S);
  }

  peek(key) {
    const entry = this.#entry(key);
    return entry && JSON.parse(entry.json);
  }

  read(key) {
    this.meter.add(`${this.name}:reads`);
    this.meter.add("readUnits", Math.ceil((this.#entry(key)?.size ?? 1) / 4096));
    return this.peek(key);
  }

  /** Stores `item`. Without an item, this only bills a write that was refused. */
  write(key, item) {
    if (this.name === "discarded") return item && this.meter.add("rowsWritten");
    const old = this.#entry(key);
    const size = item ? sizeOf(item) : 1;
    const { period } = this.meter;
    this.meter.add(`${this.name}:writes`);
    this.meter.add("writeUnits", Math.ceil(Math.max(size, old?.size ?? 0) / 1024));
    if (this.name === "data") {
      if (old?.period === period) this.meter.add("rowsWrittenTwice");
      else if (item) this.meter.add("rowsWritten");
    }
    if (!item) return;
    this.writtenAt.set(key.pk.S, Date.now());
    if (!old) this.#sorted.delete(key.pk.S);
    if (!this.#partitions.has(key.pk.S)) this.#partitions.set(key.pk.S, new Map());
    this.#partitions.get(key.pk.S).set(key.sk.S, { json: JSON.stringify(item), size, period });
  }

  delete(key) {
    this.write(key);
    this.#partitions.get(key.pk.S)?.delete(key.sk.S);
    this.#sorted.delete(key.pk.S);
  }

  get isEmpty() {
    return this.#partitions.size === 0;
  }

  countIn(partition) {
    return this.#partitions.get(partition)?.size ?? 0;
  }

  /** Returns a megabyte of the items whose sort keys pass, billed as one consistent read. */
  page(partition, passes) {
    const entries = this.#partitions.get(partition) ?? new Map();
    if (!this.#sorted.has(partition)) this.#sorted.set(partition, [...entries.keys()].sort());
    const items = [];
    let bytes = 0;
    for (const key of this.#sorted.get(partition)) {
      if (bytes >= PAGE_BYTES) break;
      if (!passes(key)) continue;
      bytes += entries.get(key).size;
      items.push(JSON.parse(entries.get(key).json));
    }
    this.meter.add("readUnits", Math.max(1, Math.ceil(bytes / 4096)));
    return { items, isCut: bytes >= PAGE_BYTES };
  }
}

function checkBatch(keys, limit) {
  if (keys.length > limit || new Set(keys.map((key) => `${key.pk.S}\0${key.sk.S}`)).size < keys.length) {
    throw new Error("a batch is too long, or names one key twice");
  }
}

export class DynamoDb {
  constructor(meter) {
    this.meter = meter;
    // The last table only counts its rows, so that a load can be larger than this process's memory.
    this.tables = Object.fromEntries(["data", "state", "discarded"].map((name) => [name, new Table(name, meter)]));
  }

  /** Returns the status and the body of the reply. */
  answer(operation, call) {
    if (!this[operation]) throw new Error(`${operation} is not understood`);
    this.meter.add(`dynamodb:${operation}`);
    const reply = this[operation](call);
    return [reply.__type ? 400 : 200, JSON.stringify(reply)];
  }

  #conditionally(call, key, change) {
    const table = this.tables[call.TableName];
    const old = table.peek(key);
    if (call.ConditionExpression && !condition(call.ConditionExpression)(old ?? {}, call)) {
      table.write(key);
      const Item = call.ReturnValuesOnConditionCheckFailure === "ALL_OLD" ? old : undefined;
      return { __type: "com.amazonaws.dynamodb.v20120810#ConditionalCheckFailedException", message: FAILED, Item };
    }
    if (change) table.write(key, change(old));
    else table.delete(key);
    return { Attributes: call.ReturnValues === "ALL_OLD" ? old : undefined };
  }

  PutItem(call) {
    return this.#conditionally(call, call.Item, () => call.Item);
  }

  DeleteItem(call) {
    return this.#conditionally(call, call.Key);
  }

  Query(call) {
    if (!KEY_CONDITIONS.includes(call.KeyConditionExpression)) {
      throw new Error(`not understood: ${call.KeyConditionExpression}`);
    }
    const { ":p": parent, ":partition": partition = parent, ...bounds } = call.ExpressionAttributeValues;
    const { ":first": first, ":last": last, ":prefix": prefix = { S: "" } } = bounds;
    const after = call.ExclusiveStartKey?.sk.S ?? "";
    const passes = (key) => key > after && key.startsWith(prefix.S) && (!first || (first.S <= key && key <= last.S));
    const { items, isCut } = this.tables[call.TableName].page(partition.S, passes);
    const Items = items.filter((item) => !call.FilterExpression || condition(call.FilterExpression)(item, call));
    const LastEvaluatedKey = isCut ? { pk: partition, sk: items.at(-1).sk } : undefined;
    return { Items, Count: Items.length, LastEvaluatedKey };
  }

  Scan({ TableName }) {
    if (!this.tables[TableName].isEmpty) throw new Error("only an empty table can be scanned");
    return { Items: [], Count: 0 };
  }

  UpdateItem(call) {
    return this.#conditionally(call, call.Key, (old) => {
      const item = { ...old, ...call.Key };
      update(call.UpdateExpression)(item, call);
      return item;
    });
  }

  BatchWriteItem({ RequestItems }) {
    for (const [name, requests] of Object.entries(RequestItems)) {
      const items = requests.map((request) => request.PutRequest.Item);
      checkBatch(items, 25);
      for (const item of items) this.tables[name].write(item, item);
    }
    return { UnprocessedItems: {} };
  }

  BatchExecuteStatement({ Statements }) {
    const writes = Statements.map((call) => {
      const parsed = statement(call.Statement);
      if (call.Parameters.length !== parsed.names.length + parsed.others) {
        throw new Error(`the parameters do not fit ${call.Statement}`);
      }
      const values = {};
      parsed.names.forEach((name, index) => (values[name] = call.Parameters[index]));
      return { call, parsed, values };
    });
    checkBatch(writes.map(({ values }) => values), 25);
    return { Responses: writes.map((write) => ({ TableName: write.parsed.table, Error: this.#execute(write) })) };
  }

  /** Executes a statement, and returns its error if it has one. */
  #execute({ call, parsed: { table: name, names, removed, holds }, values }) {
    const table = this.tables[name];
    const old = table.peek(values);
    if (!holds) {
      table.write(values, old ? undefined : values);
      return old && { Code: "DuplicateItem", Message: "Duplicate primary key exists in table" };
    }
    if (!old || !holds(old, call.Parameters.slice(names.length))) {
      table.write(values);
      const Item = call.ReturnValuesOnConditionCheckFailure === "ALL_OLD" ? old : undefined;
      return { Code: "ConditionalCheckFailed", Message: FAILED, Item };
    }
    for (const name of removed) delete old[name];
    table.write(values, Object.assign(old, values));
  }

  GetItem({ TableName, Key }) {
    return { Item: this.tables[TableName].read(Key) };
  }

  BatchGetItem({ RequestItems }) {
    const Responses = {};
    for (const [name, { Keys }] of Object.entries(RequestItems)) {
      checkBatch(Keys, 100);
      Responses[name] = Keys.map((key) => this.tables[name].read(key)).filter(Boolean);
    }
    return { Responses, UnprocessedKeys: {} };
  }

  DescribeTable({ TableName }) {
    const keys = Object.entries({ pk: "HASH", sk: "RANGE" });
    return {
      Table: {
        TableName: this.tables[TableName].name,
        TableStatus: "ACTIVE",
        BillingModeSummary: { BillingMode: "PAY_PER_REQUEST" },
        KeySchema: keys.map(([AttributeName, KeyType]) => ({ AttributeName, KeyType })),
        AttributeDefinitions: keys.map(([AttributeName]) => ({ AttributeName, AttributeType: "S" })),
      },
    };
  }
}
