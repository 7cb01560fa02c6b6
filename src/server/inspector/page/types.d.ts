// What the admin API sends. Times are ISO 8601.

type Outcome = "fired" | "held" | "dropped" | "duplicate" | "ignored" | "unmatched" | "refused" | "error";
type Fields = Record<string, unknown>;

interface Summary {
  seq: number;
  id: string;
  time: string;
  name: string;
  path: string | null;
  status: number | null;
  outcome: Outcome;
  rules: string[];
  reason: string | null;
  isReplay: boolean;
  /** These three are absent in a story's `children`. */
  title?: string;
  ending?: string;
  sentence?: string;
}

interface Story extends Summary {
  isCut: boolean;
  title: string;
  ending: string;
  sentence: string;
  request: {
    path: string;
    method?: string;
    headers: Fields | null;
    query: Fields | null;
    deliveryId: string | null;
  } | null;
  format: "json" | "form" | null;
  verification: string | null;
  payload: unknown;
  trust: string | null;
  origins: string[] | null;
  cause: string | null;
  verdicts: Verdict[];
  holds: { rule: string; state: "held" | "released" | "dropped"; reason: string; due?: string | null }[];
  jobs: Job[];
  flows: Flow[];
  children: Summary[];
}

interface Reading {
  field: string;
  found?: unknown;
  nearest?: string | null;
}

interface Verdict extends Partial<Reading> {
  rule: string;
  item?: number | null;
  result: "fired" | "missed" | "skipped" | "error";
  detail?: string;
  wanted?: unknown;
  reads?: Reading[];
}

interface Job {
  id: string;
  rule: string;
  action: string;
  state: string;
  attempts: number;
  error: string | null;
  event: string | null;
  created: string;
  nextAttempt: string | null;
  finished: string | null;
  fields: Fields | null;
  result: ({ output?: unknown; model?: string; tokens?: Tokens; cost?: number } & Fields) | null;
  isCut?: boolean;
  setbacks?: { time: string; why: string }[];
}

interface Flow {
  seq: number;
  id: string;
  rule: string;
  state: string;
  event: string;
  created: string;
  finished: string | null;
  error: string | null;
  steps: Step[];
  /** In an event's story, what that event did to it. */
  role?: "started" | "resumed" | "ended";
}

interface Step {
  id: string | null;
  action: string;
  state: string;
  round: number;
  began: string;
  ended: string | null;
  fields: Fields | null;
  result: unknown;
  error: { message: string } | null;
  lastError: string | null;
  isCut?: boolean;
  waitsFor: { for: string; until: string; choices?: string[]; question?: number } | null;
  event: string | null;
  tokens: Tokens | null;
  cost: number | null;
}

interface Held {
  rule: string;
  key: string | null;
  events: number;
  due: string | null;
  reason: string;
}

interface Source {
  name: string;
  kind: string;
  state: "ok" | "failing" | "starting";
  lastSuccess: string | null;
  lastError: string | null;
  lastErrorTime: string | null;
}

interface Status {
  sources: Source[];
  version: string;
  started: string;
  ready: boolean;
  reloadRefused: string | null;
  problems: { isWarning: boolean; text: string }[];
  jobs: Record<string, number>;
  held: number;
}

interface Rule {
  id: string;
  about: string | null;
  events: string[];
  paths: string[] | null;
  actions: string[];
  schedule: unknown;
  source: string;
  broken: string | null;
  fired: number;
  errors: number;
  saved: number;
  runs: number;
  tokens: number;
  cost: number;
}

interface Extension {
  description?: string;
  loaded: boolean;
  loadError: string | null;
  runs: number;
  lastRun: string | null;
  lastError: string | null;
}

interface Hook extends Extension {
  name: string;
  events: string[];
  selected: boolean;
  disabled: boolean;
  blockedReason?: string;
  eventHints: string[];
}

interface Plugin extends Extension {
  id: string;
  status: string;
  hooks: string[];
  tools: string[];
}

type Tokens = { input: number; output: number; cacheRead?: number; cacheWrite?: number };
type Measure = "events" | "runs" | "saved" | "tokens" | "cached" | "uncached" | "cost";
type Hour = Record<Measure, number> & { hour: string };
type Bucket = Record<Measure, number> & { start: Date; end: Date };

interface Problem {
  severity: string;
  code: string;
  message: string;
  help: string | null;
  line: number | null;
}

type Remark = { rule: string; item?: number; reason: string };
type PlannedAction = { rule: string; type: string; item?: number } & Fields;

interface DryRun {
  status: number | null;
  rules: string[];
  actions: PlannedAction[];
  inline?: PlannedAction[];
  misses: Omit<Verdict, "result">[];
  empty: { rule: string; field: string; nearest: string | null }[];
  errors?: Remark[];
  skipped?: Remark[];
  decision?: Fields;
  notes?: string[];
  refused?: string[];
}

// The page's own shapes.

type Child = Node | string | number | null | undefined | false | Child[];

interface Route {
  page: string;
  id: string | null;
  query: URLSearchParams;
}

/** A page with `navigate` is kept while only its id or query changes. */
interface View {
  element: HTMLElement;
  navigate?(route: Route): void;
}

interface Draft {
  rules: string;
  kind: string;
  method: string;
  target: string;
  headers: string;
  query: string;
  payload: string;
  results: string;
  /** The rules that were last made from an event. */
  starter: string;
}

interface JSON {
  rawJSON?(text: string): unknown;
  isRawJSON?(value: unknown): boolean;
}

type Most = number | "unbounded";

interface AuditEntry {
  kind: string;
  name: string;
  access: string;
  reaches: { kind: string; name: string; isChosen: boolean; isByHeartbeat: boolean; via: string[] }[];
  callsPerHour: Most;
  tokensPerHour: Most;
  costs: string[];
  warnings: string[];
}
