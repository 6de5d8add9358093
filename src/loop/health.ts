import type { HostView } from "../engine/host-view.ts";
import { messageOf, NucleonError } from "../errors.ts";
import { Hook } from "../model/hook.ts";
import { asFile, escapeControls } from "../util/text.ts";

export interface Gauge {
  name: string;
  help: string;
  samples: (readonly [labels: Record<string, string>, value: number])[];
}

/** What a feature sees on the host just now. A problem makes the node unhealthy, and a note does not. */
export interface HealthReport {
  problems: string[];
  notes: string[];
  gauges: Gauge[];
}

/** Asked for each request of `/healthz` or `/metrics`, since what it tells of changes without a pass. */
export const healthHook = new Hook<[HostView], Promise<HealthReport>>();

const labelText = (labels: Record<string, string>): string =>
  Object.entries(labels)
    .map(([name, value]) => `${name}=${JSON.stringify(escapeControls(value))}`)
    .join(",");

const exposition = ({ name, help, samples }: Gauge): string[] => [
  `# HELP nucleon_${name} ${help}`,
  `# TYPE nucleon_${name} ${name.endsWith("_total") ? "counter" : "gauge"}`,
  ...samples.map(([labels, value]) => `nucleon_${name}${labelText(labels) && `{${labelText(labels)}}`} ${value}`),
];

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
  /** Asks the features. */
  observe: () => Promise<HealthReport[]> = async () => [];

  private gauges(isHealthy: boolean): Gauge[] {
    const rows: [name: string, help: string, value: number][] = [
      ["healthy", "1 while nothing is known to be wrong.", Number(isHealthy)],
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
    return rows.map(([name, help, value]) => ({ name, help, samples: [[{}, value]] }));
  }

  async respond(path: string): Promise<Response> {
    if (path !== "/healthz" && path !== "/metrics")
      return new Response("There is /healthz and /metrics.\n", { status: 404 });
    const reports = await this.observe();
    const problems = [
      ...[...this.problems].map(([part, problem]) => `${part}: ${problem}`),
      ...reports.flatMap((report) => report.problems),
    ];
    if (path === "/metrics") {
      const gauges = [...this.gauges(problems.length === 0), ...reports.flatMap((report) => report.gauges)];
      return new Response(asFile(gauges.flatMap(exposition)), {
        headers: { "content-type": "text/plain; version=0.0.4" },
      });
    }
    const lines = [...(problems.length > 0 ? problems : ["ok"]), ...reports.flatMap(({ notes }) => notes)];
    return new Response(asFile(lines.map(escapeControls)), { status: problems.length > 0 ? 503 : 200 });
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
