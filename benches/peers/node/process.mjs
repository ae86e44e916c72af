// Drains pending/: list, get, map, write, archive, delete. PEER_WRITE chooses how rows are written.
import { setTimeout as sleep } from "node:timers/promises";
import {
  BatchWriteItemCommand,
  DynamoDBClient,
  PutItemCommand,
  UpdateItemCommand,
} from "@aws-sdk/client-dynamodb";
import {
  CopyObjectCommand,
  DeleteObjectsCommand,
  GetObjectCommand,
  S3Client,
  paginateListObjectsV2,
} from "@aws-sdk/client-s3";
import { serve } from "./runtime.mjs";

const { FOREBAY_BUCKET: Bucket, FOREBAY_TABLE: TableName, PEER_WRITE } = process.env;
const NEWER = "attribute_not_exists(#tag) OR #tag < :tag";
const FIELDS = ["deviceId", "time", "score", "heartRate", "temperature", "label", "firmware", "worn", "tag"];
const NAMES = Object.fromEntries(FIELDS.map((name) => [`#${name}`, name]));
const SET_ALL = `SET ${FIELDS.map((name) => `#${name}=:${name}`).join(",")}`;

const tuning = () => ({
  cacheMiddleware: true,
  requestHandler: { httpAgent: { keepAlive: true, maxSockets: 64 } },
});
const s3 = new S3Client({ ...tuning(), forcePathStyle: true, responseChecksumValidation: "WHEN_REQUIRED" });
const dynamodb = new DynamoDBClient(tuning());

function itemOf(record, tag) {
  const time = new Date(record.time).toISOString();
  return {
    pk: { S: `DEVICE#${record.deviceId}` },
    sk: { S: time },
    deviceId: { S: record.deviceId },
    time: { S: time },
    score: { N: String(record.score) },
    heartRate: { N: String(record.heartRate) },
    temperature: { N: String(record.temperature) },
    label: { S: record.label },
    firmware: { S: record.firmware },
    worn: { BOOL: record.worn },
    tag: { S: tag },
  };
}

async function inParallel(limit, jobs, work) {
  const queue = jobs.values();
  const worker = async () => {
    for (const job of queue) await work(job);
  };
  await Promise.all(Array.from({ length: limit }, worker));
}

async function writeBatch(items) {
  let RequestItems = { [TableName]: items.map((Item) => ({ PutRequest: { Item } })) };
  for (let wait = 25; ; wait *= 2) {
    RequestItems = (await dynamodb.send(new BatchWriteItemCommand({ RequestItems }))).UnprocessedItems;
    if (!RequestItems?.[TableName]) return;
    await sleep(wait);
  }
}

const conditionally = (commandOf) => (items) =>
  inParallel(4, items, (item) =>
    dynamodb.send(commandOf(item)).catch((error) => {
      if (error.name !== "ConditionalCheckFailedException") throw error;
    }),
  );

const write = {
  batch(items) {
    const batches = [];
    while (items.length > 0) batches.push(items.splice(0, 25));
    return inParallel(4, batches, writeBatch);
  },
  replace: conditionally(
    (Item) =>
      new PutItemCommand({
        TableName,
        Item,
        ConditionExpression: NEWER,
        ExpressionAttributeNames: { "#tag": "tag" },
        ExpressionAttributeValues: { ":tag": Item.tag },
      }),
  ),
  merge: conditionally(
    (item) =>
      new UpdateItemCommand({
        TableName,
        Key: { pk: item.pk, sk: item.sk },
        UpdateExpression: SET_ALL,
        ConditionExpression: NEWER,
        ExpressionAttributeNames: NAMES,
        ExpressionAttributeValues: Object.fromEntries(FIELDS.map((name) => [`:${name}`, item[name]])),
      }),
  ),
}[PEER_WRITE];

async function drain({ Key }) {
  const { Body } = await s3.send(new GetObjectCommand({ Bucket, Key }));
  const records = JSON.parse(await Body.transformToString());
  const request = Key.slice(Key.lastIndexOf("/") + 1);
  await write(records.map((record, row) => itemOf(record, `${request}#${String(row).padStart(9, "0")}`)));
  const archived = Key.replace("pending/", "archive/");
  await s3.send(new CopyObjectCommand({ Bucket, Key: archived, CopySource: `${Bucket}/${Key}` }));
}

serve(async () => {
  for await (const { Contents = [] } of paginateListObjectsV2({ client: s3 }, { Bucket, Prefix: "pending/" })) {
    if (Contents.length === 0) continue;
    await inParallel(16, Contents, drain);
    const Objects = Contents.map(({ Key }) => ({ Key }));
    await s3.send(new DeleteObjectsCommand({ Bucket, Delete: { Objects, Quiet: true } }));
  }
  return {};
});
