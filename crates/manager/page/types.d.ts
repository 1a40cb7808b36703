// `make lint-web` writes openapi.d.ts from the manager's own description of its API.

type Api = import("./node_modules/.cache/openapi.js").components["schemas"];

interface View {
  root: HTMLElement;
  /** The job's id or the node's name. */
  subject: string;
  cluster: Api["Cluster"];
  query: Record<string, string | undefined>;
  /** Aborts when the user leaves the view. */
  signal: AbortSignal;
  title(text: string): void;
  /** Changes the query in the address, and refreshes at once. */
  refine(change?: Record<string, string>): void;
}
