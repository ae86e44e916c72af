// Authenticates a request, checks that its body parses, stores it and answers 202.
import { createHash, randomUUID, timingSafeEqual } from "node:crypto";
import { PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { serve } from "./runtime.mjs";

const s3 = new S3Client({ forcePathStyle: true, cacheMiddleware: true });
const tokenHash = Buffer.from(process.env.FOREBAY_TOKEN_SHA256, "hex");

serve(async ({ headers, body, rawPath }) => {
  const token = (headers.authorization ?? "").replace(/^Bearer /, "");
  if (!timingSafeEqual(createHash("sha256").update(token).digest(), tokenHash)) {
    return { statusCode: 401 };
  }
  try {
    JSON.parse(body);
  } catch {
    return { statusCode: 400 };
  }
  const requestId = `${Date.now()}-${randomUUID()}`;
  const Key = `pending/readings/${requestId}`;
  await s3.send(new PutObjectCommand({ Bucket: process.env.FOREBAY_BUCKET, Key, Body: body }));
  return {
    statusCode: 202,
    headers: { "content-type": "application/json", location: `${rawPath}/${requestId}` },
    body: JSON.stringify({ requestId, status: "pending" }),
  };
});
