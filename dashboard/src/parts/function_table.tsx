import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { type FunctionRow, keyOf, matches } from "../data/call_tree";
import { amended, go, type Route } from "../data/route";
import { count, duration, enumWords, whereIs } from "../data/words";
import { Empty } from "./basics";
import { Located } from "./located";

const COLUMNS = [
  ["wall", "Wall"],
  ["selfWall", "Self wall"],
  ["cpu", "CPU"],
  ["selfCpu", "Self CPU"],
] as const;

interface Props {
  functions: FunctionRow[];
  totalNs: number;
  query: Route["query"];
}

export function FunctionTable({ functions, totalNs, query }: Props): JSX.Element {
  const search = query.find ?? "";
  const [order] = COLUMNS.find(([field]) => field === query.order) ?? COLUMNS[0];
  const [limit, setLimit] = useState(12);
  const rows = functions
    .filter(({ code }) => !search || matches(code.name, search))
    .sort((a, b) => b[order] - a[order]);
  if (rows.length === 0)
    return (
      <Empty>
        {search ? "No function’s name has that text." : "No function has been sampled."}
      </Empty>
    );
  return (
    <div class="scroll">
      <table>
        <thead>
          <tr>
            <th>Function</th>
            {COLUMNS.map(([field, name]) => (
              <th key={field} class="number" aria-sort={field === order ? "descending" : undefined}>
                <button onClick={() => go(amended({ order: field }), true)}>{name}</button>
              </th>
            ))}
            <td />
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, limit).map((row) => (
            <tr key={keyOf(row.code)}>
              <td
                class="wide clip"
                title={`${row.code.name}\n${enumWords(row.code.kind)} code in ${row.code.file || row.code.module}`}
              >
                <Located where={whereIs(row.code)}>
                  <span class="swatch">
                    <i style={{ background: `var(--${enumWords(row.code.kind)})` }} />
                    <code>{row.code.name}</code>
                  </span>
                </Located>
              </td>
              {COLUMNS.map(([field]) => (
                <td key={field} class={row[field] === 0 ? "number muted" : "number"}>
                  {duration(row[field])}
                </td>
              ))}
              <td>
                <span class="meter">
                  <i style={{ width: `${Math.min((100 * row[order]) / totalNs, 100)}%` }} />
                </span>
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > limit && (
        <button class="quiet" onClick={() => setLimit(rows.length)}>
          Show all {count(rows.length)}
        </button>
      )}
    </div>
  );
}
