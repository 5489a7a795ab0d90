// The upstream's answers, as far as the page reads them. overview/src/answers.rs has them in full.

type Health = "failing" | "offline" | "updating" | "pending" | "ready";
type Child = Node | string | false | null | undefined | Child[];
type Query = Record<string, string | null | undefined>;
type ClusterCounts = Record<Health | "total" | "online", number>;
type StateCounts = Record<
  | "desiredReady"
  | "ready"
  | "notReady"
  | "waitApplied"
  | "errApplied"
  | "outOfSync"
  | "modified"
  | "pending"
  | "offline",
  number
>;

interface ClusterName {
  namespace: string;
  name: string;
  displayName: string;
}

interface ClusterLine extends ClusterName {
  health: Health;
  state: string;
  bundle: string;
  message: string;
}

interface Cause {
  id: string;
  namespace: string;
  health: Health;
  state: string;
  clusters: number;
  bundles: string[];
  message: string;
  examples: ClusterName[];
}

interface Causes {
  causes: Cause[];
  moreCauses: number;
}

interface BundleLine {
  namespace: string;
  name: string;
  source: string;
  version: number;
  commit: string;
  paused: boolean;
  counts: StateCounts;
  state: string;
  remark: string;
  rollout: { phase?: string; message?: string };
  partitions: { name: string; summary?: StateCounts }[];
}

interface FleetStatus extends Causes {
  namespaces: string[];
  clusters: ClusterCounts;
  waitingRegistrations: number;
  clustersWithOrphans: number;
  mirrorTrouble: string;
  bundles: BundleLine[];
  gitRepos: { namespace: string; name: string; failing: boolean; state: string; message: string }[];
}

interface ResourceLine {
  kind?: string;
  namespace?: string;
  name?: string;
  state: string;
  message: string;
  clusters?: number;
  example?: ClusterName;
}

interface EventLine {
  reason: string;
  warning: boolean;
  message: string;
  actor: string;
  last: string;
  count: number;
}

interface BundleReport extends BundleLine, Causes {
  clusters: ClusterCounts;
  resources: ResourceLine[];
  versions: { number: number; created: string; commit?: string; outcome?: string }[];
  warnings: string[];
  events: EventLine[];
}

interface DeploymentLine {
  bundle: string;
  bundleNamespace: string;
  health: Health;
  state: string;
  message: string;
  resourceCounts: { ready: number; desiredReady: number };
  resources: ResourceLine[];
  warnings: string[];
}

interface ClusterReport extends ClusterLine {
  labels: Record<string, string>;
  groups: string[];
  paused: boolean;
  lastSeen: string;
  agentVersion: string;
  upgradeObstacle: string;
  nodes: string;
  deployments: DeploymentLine[];
  orphans: string[];
  kept: ResourceLine[];
  events: EventLine[];
}

interface Explanation {
  wiring: { direction: string; name: string; from: string; to: string[]; note: string }[];
  summary: string;
  remarks: string[];
  entries: {
    title: string;
    criteria: string;
    part: "applies" | "vetoes" | "unused" | "misses" | null;
    why: string;
    nearMiss: boolean;
    matches: number | null;
    applies: number | null;
  }[];
  deployment: DeploymentLine | null;
  waitsFor: string[];
  options: { path: string; value: unknown; origin: string }[];
}

interface MapAnswer {
  layout: string;
  /** A cluster is its namespace, its name, and its display name if that is another. */
  groups: { title: string; clusters: [string, string, string?][] }[] | null;
  healths: string;
  labels: string[];
}

interface Answers {
  status: FleetStatus;
  clusters: { total: number; clusters: ClusterLine[] };
  map: MapAnswer;
  changes: { revision: number };
  whoami: { name: string };
  ticket: { ticket: string };
  "status/bundles": BundleReport;
  "status/clusters": ClusterReport;
  explain: Explanation;
}

/** Where the user is: the steps and the query of the address's fragment. */
interface Place {
  steps: string[];
  query: Query;
  signal: AbortSignal;
}

interface View {
  title: string;
  content: Child;
  map?: MapAnswer;
}
