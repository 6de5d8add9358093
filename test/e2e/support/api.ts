/** The singular under which a body wraps a resource of this collection. */
export const singularOf = (collection: string): string =>
  (collection.split("/").at(-1) as string).replaceAll("-", "_").replace(/ies$/, "ys").slice(0, -1);

/** A client of Neutron's API, whoever serves it. Paths are below /v2.0/. */
export abstract class ApiClient {
  /** One request, whatever comes of it. A string is sent as it is. */
  abstract request(method: string, path: string, body?: unknown): Promise<{ status: number; body }>;

  /** A request that must succeed. */
  async api(method: string, path: string, body?: unknown) {
    const answer = await this.request(method, path, body);
    if (answer.status >= 300) throw new Error(`${method} ${path}: ${answer.status} ${JSON.stringify(answer.body)}`);
    return answer.body;
  }

  async create(collection: string, fields: object) {
    return (await this.api("POST", collection, { [singularOf(collection)]: fields }))[singularOf(collection)];
  }

  async show(collection: string, id: string) {
    return (await this.api("GET", `${collection}/${id}`))[singularOf(collection)];
  }

  async update(collection: string, id: string, fields: object) {
    return (await this.api("PUT", `${collection}/${id}`, { [singularOf(collection)]: fields }))[singularOf(collection)];
  }

  /** `path` may have a query. */
  async list(path: string) {
    return Object.values(await this.api("GET", path))[0];
  }
}
