// A stand-in for Nova's metadata server: bun nova.ts SECRET [CERTIFICATE KEY]. It checks the signature, and says what it was sent.
import { createHmac } from "node:crypto";

const [secret = "", cert, key] = process.argv.slice(2);

Bun.serve({
  port: cert ? 8776 : 8775,
  tls: cert && key ? { cert: Bun.file(cert), key: Bun.file(key) } : undefined,
  async fetch(request) {
    const headers = Object.fromEntries(request.headers);
    const { pathname, search } = new URL(request.url);
    const signature = createHmac("sha256", secret)
      .update(headers["x-instance-id"] ?? "")
      .digest("hex");
    if (headers["x-instance-id-signature"] !== signature) return new Response("bad signature", { status: 403 });
    if (pathname === "/absent") return new Response("no such item", { status: 404 });
    if (pathname === "/bytes") return new Response(Uint8Array.from({ length: 200_000 }, (_, at) => at % 251));
    return Response.json({ method: request.method, path: pathname + search, headers, body: await request.text() });
  },
});
console.log("listening");
