// The API's JSON, as far as the dashboard reads it. The .proto files describe the fields.

/** A 64-bit integer. Unix times are too large for a number. */
export type Int = string;

export interface Session {
  version: string;
  tokenName: string;
  mayAttach: boolean;
  isViewer: boolean;
}
export interface Pagination {
  offset: Int;
  limit: number;
  total: Int;
  hasMore: boolean;
}

export interface Series {
  name: string;
  kind: string;
  flag: string;
  discovered: boolean;
  counter: string;
}
export interface Run {
  id: string;
  host: string;
  pid: number;
  command: string[];
  job: string;
  rank?: number;
  startUnixNs: Int;
  hz: number;
  series: Series[];
}
export interface SeriesSummary {
  name: string;
  stepCount: Int;
  failedCount: Int;
  wallNs: Int;
  p50WallNs: Int;
  p99WallNs: Int;
  maxWallNs: Int;
}
export interface Summary {
  stepCount: Int;
  failedCount: Int;
  lostSampleCount: Int;
  lostStepCount: Int;
  durationNs: Int;
  series: SeriesSummary[];
  mainSeries: string;

  counters: { name: string; total: Int }[];
}
export interface StoredRun {
  id: string;
  info: Run;
  summary: Summary;
  end?: { reason: string; error: string };
  rolledUpStepCount: Int;
  silent: boolean;
  firstFinding?: Finding;
}
export interface RunList {
  runs: StoredRun[];
  pagination: Pagination;
}
export interface Job {
  name: string;
  runCount: Int;
  rankCount: Int;
  hostCount: Int;
  lastStartUnixNs: Int;
  summary?: Summary;
}

export interface Code {
  name: string;
  module: string;
  file: string;
  line: number;
  kind: string;
}
export interface FunctionTime extends Code {
  wallNs: Int;
  cpuNs: Int;
  selfWallNs: Int;
  selfCpuNs: Int;
}
export interface ReasonTime {
  reason: string;
  wallNs: Int;
}
export interface Times {
  wallNs: Int;
  cpuNs: Int;
  runQueueNs: Int;
  blockedNs: Int;
}
export interface Attribute {
  name: string;
  text?: string;
  integer?: Int;
  number?: number | string;
  flag?: boolean;
  count?: Int;
}
export interface StepNumber {
  index: Int;
  jobIndex?: Int;
  outerIndex?: Int;
  startUnixNs: Int;
}
export interface Step extends Times, StepNumber {
  name: string;
  pid: number;
  tid: number;
  status: string;
  boundary: string;
  boundaryErrorNs: Int;
  failure: string;
  beganBeforeAttach: boolean;
  incomplete: boolean;
  depth: number;
  parent?: { name: string; index: Int };
  rank?: number;
  functions: FunctionTime[];
  reasons: ReasonTime[];
  attributes: Attribute[];
  command: string;
  exitStatus?: number;
  residentBytes: Int;
  pageFaults: Int;
}
export interface CallTree {
  functions: Code[];
  nodes: { parent: number; function: number; owner: number; wallNs: Int; cpuNs: Int }[];
  sampleCount: Int;
  pruned: boolean;
}
export interface Profile extends Times {
  stepCount: Int;
  functions: FunctionTime[];
  reasons: ReasonTime[];
  stacks: CallTree;
}
export interface Gap {
  cause: string;
  startUnixNs: Int;
  endUnixNs: Int;
}

export interface Place {
  function: string;
  file: string;
  line: number;
}
export interface Stage {
  name: string;
  itemsPerSecond?: number;
  itemNs?: Int;
  concurrency: number;
  busy: number;
  starved: number;
  heldBack: number;
  cpu: number;
  gil: number;
  io: number;
  lock: number;
  runQueue: number;
  isBottleneck: boolean;
  waitsAreMerged: boolean;
}
export interface Finding {
  id: string;
  text: string;
  kind: string;
  series: string;
  stepIndexes: Int[];
  stepNumbers: StepNumber[];
  stepCount: Int;
  stages: Stage[];
  groups: { threadCount: number; text: string; stack: Place[] }[];
}
export interface DifferenceSide {
  runId: string;
  series: string;
  stepCount: Int;
  medianNs: Int;
  meanNs: Int;
  limits: string;
}
export interface DifferenceRow {
  reason: string;
  functions: Place[];
  beforeNs: Int;
  afterNs: Int;
}
export interface Difference {
  before: DifferenceSide;
  after: DifferenceSide;
  findings: Finding[];
  reasons: DifferenceRow[];
  functions: DifferenceRow[];
}

export interface Column {
  position: Int;
  firstIndex: Int;
  lastIndex: Int;
  stepCount: Int;
  failedCount: Int;
  partialCount: Int;
  firstFailedIndex?: Int;
  startUnixNs: Int;
  endUnixNs: Int;
  total: Times & { peerWaitNs: Int };
  slowestIndex: Int;
  slowestJobIndex?: Int;
  slowestOuterIndex?: Int;
  slowest: Times;
}
export interface ChartRow {
  runId: string;
  rank?: number;
  host: string;
  columns: Column[];
}
export interface Chart {
  name: string;
  stepsPerColumn: Int;
  firstIndex: Int;
  lastIndex: Int;
  rows: ChartRow[];
  hasRanks: boolean;
}

export interface Span {
  column: number;
  length: number;
  reason: string;
  function?: number;
  wakerTid: number;
}
export interface Track {
  pid: number;
  tid: number;
  name: string;
  cpuNs: Int;
  spans: Span[];
}
export interface Timeline {
  fromUnixNs: Int;
  toUnixNs: Int;
  columnNs: Int;
  tracks: Track[];
  threadCount: number;
  functions: Code[];
}

export interface FleetNode {
  connected: boolean;
  updatedUnixNs: Int;
  status: {
    name: string;
    instance: string;
    profilerVersion: string;
    kernelRelease: string;
    allowsAttach: boolean;
    runs: Run[];
    spoolBytes: Int;
  };
}
