// S3's calls, on one bucket. Keys are assumed to need no escaping.
import { createHash } from "node:crypto";

const PAGE = 1000;
const NO_SUCH_KEY = [404, "<Error><Code>NoSuchKey</Code><Message>The specified key does not exist.</Message></Error>"];

const document = (root, content) =>
  `<?xml version="1.0" encoding="UTF-8"?>\n<${root} xmlns="http://s3.amazonaws.com/doc/2006-03-01/">${content}</${root}>`;
const described = ({ modified, etag }) =>
  `<LastModified>${modified.toISOString()}</LastModified><ETag>&quot;${etag}&quot;</ETag>`;

/** Returns the bytes inside `aws-chunked` framing, which boto3 uses over TLS. */
function unframed(body) {
  const chunks = [];
  for (let at = 0; ; ) {
    const start = body.indexOf("\r\n", at) + 2;
    const size = parseInt(body.toString("latin1", at, start), 16);
    if (!(size > 0)) return Buffer.concat(chunks);
    chunks.push(body.subarray(start, start + size));
    at = start + size + 2;
  }
}

export class S3 {
  objects = new Map();
  /** The keys under pending/, which are listed often. Some may have been deleted since. */
  #sorted = null;

  constructor(meter) {
    this.meter = meter;
  }

  store(key, body, metadata) {
    const etag = createHash("md5").update(body).digest("hex");
    this.#set(key, { body, metadata, etag });
    return etag;
  }

  #set(key, object) {
    this.objects.set(key, { ...object, modified: new Date() });
    if (key.startsWith("pending/")) this.#sorted = null;
  }

  pending() {
    const keys = this.#sorted ?? [...this.objects.keys()].filter((key) => key.startsWith("pending/")).sort();
    return (this.#sorted = keys.filter((key) => this.objects.has(key)));
  }

  /** Returns the status, the body and the headers of the reply. */
  answer({ method, url, headers }, body) {
    const { pathname, searchParams: query } = new URL(url, "http://127.0.0.1");
    const key = decodeURIComponent(pathname).split("/").slice(2).join("/");
    const isPlain = !["if-match", "if-none-match", "x-amz-metadata-directive"].some((name) => name in headers);
    const operation = key
      ? isPlain && { GET: "GET", PUT: headers["x-amz-copy-source"] ? "COPY" : "PUT" }[method]
      : (query.get("list-type") === "2" && "LIST") || (query.has("delete") && "DELETE");
    if (!operation) throw new Error("this S3 call is not understood");
    this.meter.add(`s3:${operation}`);
    return this[operation]({ key, query, headers, body });
  }

  PUT({ key, headers, body }) {
    const metadata = Object.fromEntries(Object.entries(headers).filter(([name]) => name.startsWith("x-amz-meta-")));
    const etag = this.store(key, headers["content-encoding"] === "aws-chunked" ? unframed(body) : body, metadata);
    return [200, "", { etag: `"${etag}"`, "x-amz-server-side-encryption": "AES256" }];
  }

  GET({ key, headers: { range } }) {
    const object = this.objects.get(key);
    if (!object) return NO_SUCH_KEY;
    const headers = {
      ...object.metadata,
      "accept-ranges": "bytes",
      "content-type": "application/octet-stream",
      etag: `"${object.etag}"`,
      "last-modified": object.modified.toUTCString(),
      "x-amz-server-side-encryption": "AES256",
    };
    if (!range) return [200, object.body, headers];
    const [first, last] = /^bytes=(\d+)-(\d+)$/.exec(range).slice(1).map(Number);
    const covered = { "content-range": `bytes ${first}-${last}/${object.body.length}` };
    return [206, object.body.subarray(first, last + 1), { ...headers, ...covered }];
  }

  COPY({ key, headers }) {
    const source = this.objects.get(decodeURIComponent(headers["x-amz-copy-source"]).replace(/^\/?[^/]+\//, ""));
    if (!source) return NO_SUCH_KEY;
    this.#set(key, source);
    return [200, document("CopyObjectResult", described(this.objects.get(key)))];
  }

  DELETE({ body }) {
    const text = body.toString();
    const keys = [...text.matchAll(/<Key>([^<]+)<\/Key>/g)].map((match) => match[1]);
    if (keys.length > PAGE || !text.includes("<Quiet>true</Quiet>")) throw new Error("this delete is not understood");
    for (const key of keys) this.objects.delete(key);
    return [200, document("DeleteResult", "")];
  }

  LIST({ query }) {
    const [prefix, delimiter] = [query.get("prefix"), query.get("delimiter")];
    const all = prefix.startsWith("pending/") ? this.pending() : [...this.objects.keys()].sort();
    const token = query.get("continuation-token");
    const after = token ? Buffer.from(token, "hex").toString() : (query.get("start-after") ?? "");
    const [keys, folders] = [[], new Set()];
    for (const key of all) {
      if (key <= after || !key.startsWith(prefix)) continue;
      const end = delimiter ? key.indexOf(delimiter, prefix.length) : -1;
      if (end >= 0) folders.add(key.slice(0, end + 1));
      else if (keys.push(key) > PAGE) break;
    }
    const isTruncated = keys.splice(PAGE).length > 0;
    const content = [
      `<Name>bench</Name><Prefix>${prefix}</Prefix><KeyCount>${keys.length + folders.size}</KeyCount>`,
      `<MaxKeys>${PAGE}</MaxKeys><IsTruncated>${isTruncated}</IsTruncated>`,
      isTruncated ? `<NextContinuationToken>${Buffer.from(keys.at(-1)).toString("hex")}</NextContinuationToken>` : "",
      ...keys.map((key) => {
        const object = this.objects.get(key);
        const rest = `<Size>${object.body.length}</Size><StorageClass>STANDARD</StorageClass>`;
        return `<Contents><Key>${key}</Key>${described(object)}${rest}</Contents>`;
      }),
      ...[...folders].map((folder) => `<CommonPrefixes><Prefix>${folder}</Prefix></CommonPrefixes>`),
    ];
    return [200, document("ListBucketResult", content.join(""))];
  }
}
