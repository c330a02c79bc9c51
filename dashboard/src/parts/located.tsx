import type { ComponentChildren, JSX } from "preact";

/** A name and its place, for a table's cell. Where room is short, the place gets a line of its own. */
export function Located({
  where,
  children,
}: {
  where: string;
  children: ComponentChildren;
}): JSX.Element {
  return (
    <span class="located">
      {children} <span class="muted">{where}</span>
    </span>
  );
}
