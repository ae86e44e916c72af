// DynamoDB's calls, on tables whose keys are the strings pk and sk.
import { condition, statement, update } from "./expressions.mjs";

const FAILED = "The conditional request failed";

function sizeOf(item) {
  let size = 0;
  for (const name in item) {
    const { S, N, BOOL } = item[name];
    if ((S ?? N ?? BOOL) === undefined) throw new Error(`the type of ${name} is not understood`);
    size += name.length + (S !== undefined ? Buffer.byteLength(S) : N ? Math.ceil(N.length / 2) + 1 : 1);
  }
  return size;
}

/** Items are kept as JSON text, by partition: a million of them as objects would tire the collector. */
class Table {
  #partitions = new Map();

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
    this.meter.add("readUnits", Math.ceil((this.#entry(key)?.size ?? 1) / 4096));
    return this.peek(key);
  }

  /** Stores `item`, or with none, only pays for a write that was refused. */
  write(key, item) {
    const old = this.#entry(key);
    const size = item ? sizeOf(item) : 1;
    const { period } = this.meter;
    this.meter.add("writeUnits", Math.ceil(Math.max(size, old?.size ?? 0) / 1024));
    if (this.name === "data") {
      if (old?.period === period) this.meter.add("rowsWrittenTwice");
      else if (item) this.meter.add("rowsWritten");
    }
    if (!item) return;
    if (!this.#partitions.has(key.pk.S)) this.#partitions.set(key.pk.S, new Map());
    this.#partitions.get(key.pk.S).set(key.sk.S, { json: JSON.stringify(item), size, period });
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
    this.tables = { data: new Table("data", meter), state: new Table("state", meter) };
  }

  /** The status and the body of the reply. */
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
    table.write(key, change(old));
    return { Attributes: call.ReturnValues === "ALL_OLD" ? old : undefined };
  }

  PutItem(call) {
    return this.#conditionally(call, call.Item, () => call.Item);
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
      if (call.Parameters.length !== parsed.names.length + (parsed.tag ? 1 : 0)) {
        throw new Error(`the parameters do not fit ${call.Statement}`);
      }
      const values = {};
      parsed.names.forEach((name, index) => (values[name] = call.Parameters[index]));
      return { call, parsed, values };
    });
    checkBatch(writes.map(({ values }) => values), 25);
    return { Responses: writes.map((write) => ({ TableName: write.parsed.table, Error: this.#execute(write) })) };
  }

  /** The statement's error, if it has one. */
  #execute({ call, parsed: { table: name, removed, tag }, values }) {
    const table = this.tables[name];
    const old = table.peek(values);
    if (!tag) {
      table.write(values, old ? undefined : values);
      return old && { Code: "DuplicateItem", Message: "Duplicate primary key exists in table" };
    }
    if (!old || old[tag]?.S >= call.Parameters.at(-1).S) {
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
