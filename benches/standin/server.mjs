// An in-memory stand-in for S3, DynamoDB and Lambda's Invoke: `node server.mjs KEY.pem CERT.pem`.
// It prints its plain and its TLS port, and exits on any call that it does not understand.
import { readFileSync } from "node:fs";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { crc32 } from "node:zlib";
import { World } from "./world.mjs";

const REQUEST_ID = "0".repeat(52);
let world = new World();

function control(command, body) {
  if (command !== "reset") return world.commands[command](JSON.parse(body));
  world = new World();
}

function answer(request, body) {
  const target = request.headers["x-amz-target"];
  if (target) {
    const [status, json] = world.dynamodb.answer(target.split(".")[1], JSON.parse(body));
    const headers = { "content-type": "application/x-amz-json-1.0", "x-amz-crc32": crc32(json) };
    return [status, json, { ...headers, "x-amzn-requestid": REQUEST_ID }];
  }
  if (request.url.startsWith("/2015-03-31/functions/") && request.headers["x-amz-invocation-type"] === "Event") {
    world.invocations.push(JSON.parse(body));
    return [202, "", { "x-amzn-requestid": REQUEST_ID }];
  }
  const [status, content, headers] = world.s3.answer(request, body);
  return [status, content, { ...headers, "x-amz-id-2": REQUEST_ID, "x-amz-request-id": REQUEST_ID }];
}

function handle(request, response, body) {
  const send = ([status, content, headers]) =>
    response.writeHead(status, { ...headers, "content-length": Buffer.byteLength(content) }).end(content);
  const [, command] = /^\/_control\/(\w+)$/.exec(request.url) ?? [];
  if (command) return send([200, JSON.stringify(control(command, body) ?? null)]);
  const reply = answer(request, body);
  if (world.latencyMs > 0) setTimeout(send, world.latencyMs, reply);
  else send(reply);
}

function listener(request, response) {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    try {
      handle(request, response, Buffer.concat(chunks));
    } catch (error) {
      console.error(`stand-in: ${request.method} ${request.url} ${request.headers["x-amz-target"] ?? ""}`, error);
      process.exit(1);
    }
  });
}

const [key, cert] = process.argv.slice(2).map((path) => readFileSync(path));
const ports = [];
for (const server of [http.createServer(listener), https.createServer({ key, cert }, listener)]) {
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1", 4096), "listening");
  ports.push(server.address().port);
}
console.log(ports.join(" "));
