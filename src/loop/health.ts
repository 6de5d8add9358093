import { messageOf, NucleonError } from "../errors.ts";
import { asFile, escapeControls } from "../util/text.ts";

/** How a daemon is doing, for `/healthz` and `/metrics`. */
export class Health {
  /** What is wrong now, by the part that it is wrong with. */
  readonly problems = new Map<string, string>([["host", "the first pass has not ended"]]);
  passes = 0;
  failures = 0;
  changes = 0;
  lastSeconds = 0;
  lastSuccess = 0;
  namespaces = 0;
  failingNamespaces = 0;
  setAside = 0;

  private metrics(): string {
    const rows: [name: string, help: string, value: number][] = [
      ["healthy", "1 while nothing is known to be wrong.", Number(this.problems.size === 0)],
      ["passes_total", "Passes over the node.", this.passes],
      ["pass_failures_total", "Passes that failed, wholly or in part.", this.failures],
      ["changes_total", "Changes made to the host.", this.changes],
      ["last_pass_duration_seconds", "How long the last pass took.", this.lastSeconds],
      ["last_success_timestamp_seconds", "When a pass last succeeded.", this.lastSuccess],
      ["namespaces", "Namespaces that the node should have.", this.namespaces],
      ["failing_namespaces", "Namespaces that are being retried.", this.failingNamespaces],
      ["set_aside_resources", "Resources that the host cannot carry.", this.setAside],
      ["resident_memory_bytes", "The daemon's resident memory.", process.memoryUsage.rss()],
    ];
    return asFile(
      rows.flatMap(([name, help, value]) => [
        `# HELP nucleon_${name} ${help}`,
        `# TYPE nucleon_${name} ${name.endsWith("_total") ? "counter" : "gauge"}`,
        `nucleon_${name} ${value}`,
      ]),
    );
  }

  respond(path: string): Response {
    if (path === "/metrics")
      return new Response(this.metrics(), { headers: { "content-type": "text/plain; version=0.0.4" } });
    if (path !== "/healthz") return new Response("There is /healthz and /metrics.\n", { status: 404 });
    const problems = [...this.problems].map(([part, problem]) => escapeControls(`${part}: ${problem}`));
    return new Response(asFile(problems) || "ok\n", { status: problems.length > 0 ? 503 : 200 });
  }

  /** Returns the way to stop. */
  serve({ host, port }: { host: string; port: number }): () => void {
    try {
      const server = Bun.serve({
        hostname: host,
        port,
        fetch: ({ url }) => this.respond(URL.parse(url)?.pathname ?? ""),
      });
      return () => void server.stop(true);
    } catch (error) {
      throw new NucleonError(
        "host-failed",
        `cannot listen on ${host}:${port}: ${messageOf(error)}`,
        "Choose another address with --metrics.",
      );
    }
  }
}
