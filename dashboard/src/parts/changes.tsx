import type { JSX } from "preact";
import type { DifferenceRow } from "../data/types";
import { duration, reasonColor, reasonName, signedDuration, whereIs } from "../data/words";
import { Empty } from "./basics";
import { Located } from "./located";
import { Swatch } from "./theme";

const SHOWN_ROWS = 6;

interface Props {
  /** The largest change first. */
  rows: DifferenceRow[];
  /** Of the first column and the two times. */
  headings: [string, string, string];
  /** Smaller changes are left out. */
  leastNs: number;
}

function Label({ row }: { row: DifferenceRow }): JSX.Element {
  const place = row.functions.at(-1);
  if (!place) return <Swatch color={reasonColor(row.reason)} label={reasonName(row.reason)} />;
  const names = row.functions.map((each) => each.function).join(" › ");
  return (
    <Located where={whereIs(place)}>
      <span title={names}>
        {row.inAwaitedThread && "Waiting for "}
        <code>{names}</code>
      </span>
    </Located>
  );
}

/** Two times side by side. */
export function ChangeTable({ rows: all, headings, leastNs }: Props): JSX.Element {
  const change = (row: DifferenceRow): number => Number(row.afterNs) - Number(row.beforeNs);
  const size = (row: DifferenceRow): number => Math.abs(change(row));
  const rows = all.filter((row) => size(row) >= leastNs && size(row) > 0).slice(0, SHOWN_ROWS);
  if (!rows[0]) return <Empty>No {headings[0].toLowerCase()} differs by much.</Empty>;
  const largest = size(rows[0]);
  return (
    <table aria-label={`Difference by ${headings[0].toLowerCase()}`}>
      <thead>
        <tr>
          <th>{headings[0]}</th>
          <th class="number">{headings[1]}</th>
          <th class="number">{headings[2]}</th>
          <th class="number">Change</th>
          <td />
        </tr>
      </thead>
      <tbody>
        {rows.map((row, i) => (
          <tr key={i}>
            <td class="wide clip">
              <Label row={row} />
            </td>
            <td class="number muted">{duration(row.beforeNs)}</td>
            <td class="number">{duration(row.afterNs)}</td>
            <td class="number">
              <b>{signedDuration(change(row))}</b>
            </td>
            <td>
              <span class="meter">
                <i
                  class={change(row) > 0 ? "more" : "less"}
                  style={{ width: `${(100 * size(row)) / largest}%` }}
                />
              </span>
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
