// The stores together, and the commands by which the harness prepares and inspects them.
import { readFileSync } from "node:fs";

import { catalogue, isMirrored } from "./catalogue.mjs";
import { DynamoDb, sizeOf } from "./dynamodb.mjs";
import { Meter } from "./meter.mjs";
import { S3 } from "./s3.mjs";

/** The placeholder for the device's id in a body or an item. */
const DEVICE = "@device@";

export class World {
  meter = new Meter();
  s3 = new S3(this.meter);
  dynamodb = new DynamoDb(this.meter);
  latencyMs = 0;
  /** The events of asynchronous Lambda invocations, until the harness collects them. */
  invocations = [];

  commands = {
    latency: ({ milliseconds }) => (this.latencyMs = milliseconds),
    counts: () => this.meter.take(),
    invocations: () => this.invocations.splice(0),
    pending: () => this.s3.pending(),
    writtenAt: () => Object.fromEntries(this.dynamodb.tables.data.writtenAt),
    metadata: ({ key }) => this.s3.objects.get(key).metadata,
    seed: ({ body, metadata, devices }) => {
      for (const [key, device] of Object.entries(devices)) {
        this.s3.store(key, Buffer.from(body.replaceAll(DEVICE, device)), metadata);
      }
    },
    seedCatalogue: ({ key, metadata, ...products }) => this.s3.store(key, catalogue(products), metadata),
    seedFile: ({ key, metadata, path }) => this.s3.store(key, readFileSync(path), metadata),
    isMirrored: (products) => isMirrored(this.dynamodb.tables.data, products),
    holds: ({ items }) => items.every((item) => this.#holds(item, "")),

    bytesOf: ({ key, prefix }) => {
      const attributes = Object.entries(this.dynamodb.tables.data.peek(key));
      return sizeOf(Object.fromEntries(attributes.filter(([name]) => name.startsWith(prefix))));
    },

    missing: ({ items, devices }) => {
      const archived = this.#archived();
      const hasMoved = (key) => !this.s3.objects.has(key) && archived.has(key.split("/").at(-1));
      return Object.entries(devices)
        .filter(([key, device]) => !hasMoved(key) || !items.every((item) => this.#holds(item, device)))
        .map(([key]) => key);
    },
  };

  /** Returns the names of the archived payloads, both single objects and entries of ZIP files. */
  #archived() {
    const names = new Set();
    for (const [key, { body }] of this.s3.objects) {
      if (!key.startsWith("archive/")) continue;
      if (!key.endsWith(".zip")) names.add(key.split("/").at(-1));
      else {
        const directory = body.toString("latin1", body.readUInt32LE(body.length - 6));
        for (const [name] of directory.matchAll(/[0-9a-f-]{36}\.default(?!\.)/g)) names.add(name);
      }
    }
    return names;
  }

  #holds(item, device) {
    const stored = this.dynamodb.tables.data.peek({ pk: { S: item.pk.S.replace(DEVICE, device) }, sk: item.sk });
    for (const name in item) {
      const [{ S, N, BOOL }, found] = [item[name], stored?.[name]];
      if (!found || found.S !== S?.replace(DEVICE, device) || found.N !== N || found.BOOL !== BOOL) return false;
    }
    return true;
  }
}
