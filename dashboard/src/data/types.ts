// The API's JSON. `./dev lint` generates the messages' types from the .proto files.
import type * as events from "../../../out/types/proto/events";
import type * as findings from "../../../out/types/proto/findings";
import type * as fleet from "../../../out/types/proto/fleet";
import type * as query from "../../../out/types/proto/query";
import type * as report from "../../../out/types/proto/report";
import type * as views from "../../../out/types/proto/views";

/** A 64-bit integer. Unix times are too large for a number. */
export type Int = string;

/** Of the fields that hold a message, those that the dashboard can find unset. */
type MayBeUnset =
  "end" | "pod" | "comparison" | "parent" | "firstFinding" | "explanation" | "culprit";

type Json<T> = T extends (infer Item)[]
  ? Json<Item>[]
  : T extends object
    ? { [Field in keyof T]: Json<Field extends MayBeUnset ? T[Field] : NonNullable<T[Field]>> }
    : T;

export type Code = Json<events.FunctionMessage>;
export type Gap = Json<events.Gap>;
export type Run = Json<events.Run>;
export type Step = Json<events.Step>;

export type Difference = Json<findings.Difference>;
export type DifferenceRow = Json<findings.Difference_Row>;
export type DifferenceSide = Json<findings.Difference_Side>;
export type Finding = Json<findings.Finding>;
export type Stage = Json<findings.Stage>;
export type StepExplanation = Json<findings.StepExplanation>;

export type FleetNode = Json<fleet.Node>;
export type NodeStatus = Json<fleet.NodeStatus>;
export type ProcessList = Json<fleet.ListProcessesResponse>;

export type Attempt = Json<query.Attempt>;
export type FindingList = Json<query.ListFindingsResponse>;
export type CallTree = Json<query.CallTree>;
export type Job = Json<query.Job>;
export type Pagination = Json<query.Pagination>;
export type Profile = Json<query.Profile>;
export type RunList = Json<query.ListRunsResponse>;
export type StoredRun = Json<query.StoredRun>;

export type SeriesSummary = Json<report.SeriesSummary>;
export type Summary = Json<report.Summary>;

export type Chart = Json<views.Chart>;
export type ChartRow = Json<views.Chart_Row>;
export type Column = Json<views.Chart_Column>;
export type Resources = Json<views.GetResourcesResponse>;
export type ResourceTrack = Json<views.ResourceTrack>;
export type Session = Json<views.GetSessionResponse>;
export type Span = Json<views.Timeline_Span>;
export type Timeline = Json<views.Timeline>;
export type Times = Json<views.Chart_Times>;
export type Track = Json<views.Timeline_Track>;
