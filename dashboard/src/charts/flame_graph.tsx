import flamegraph, { type FlameGraph as Graph } from "d3-flame-graph";
import { select } from "d3-selection";
import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { type Frame, matches, matchingTime } from "../data/call_tree";
import { duration, enumWords, percent, signedDuration, whereIs } from "../data/words";
import { useWidth } from "../parts/basics";
import { Swatch } from "../parts/theme";

function colorOf(frame: Frame, showsExtra: boolean): string {
  if (!showsExtra) return `var(--${frame.code ? enumWords(frame.code.kind) : "marker"})`;
  const share = Math.min(Math.abs(frame.extra) / (frame.value || 1), 1);
  return `color-mix(in oklab, var(--${frame.extra > 0 ? "flame-more" : "flame-less"}) ${percent(share)}, var(--marker))`;
}

/** Callers are above their callees. A click zooms to a frame. */
export function FlameGraph({
  root,
  search,
  showsExtra,
  format = duration,
}: {
  root: Frame;
  search: string;
  showsExtra: boolean;
  /** Puts a frame's value into words. */
  format?: (value: number) => string;
}): JSX.Element {
  const [element, width] = useWidth();
  const graph = useRef<Graph<Frame> | undefined>(undefined);

  useEffect(() => {
    if (width === 0) return;
    const describe = (frame: Frame): string =>
      [
        frame.name,
        frame.code && `${enumWords(frame.code.kind)} code  ${whereIs(frame.code)}`,
        `${format(frame.value)}, ${percent(frame.value / root.value)}`,
        showsExtra && `${signedDuration(frame.extra)} against typical steps`,
      ]
        .filter(Boolean)
        .join("\n");
    const made = flamegraph<Frame>()
      .width(width)
      .cellHeight(20)
      .minFrameSize(1)
      .inverted(true)
      .sort(true)
      .resetHeightOnZoom(true)
      .transitionDuration(0)
      .label(({ data }) => describe(data))
      .setColorMapper((node) => (node.highlight ? "var(--match)" : colorOf(node.data, showsExtra)))
      // The library's own search takes a regular expression.
      .setSearchMatch(({ data }, term) => data.code !== undefined && matches(data.name, term));
    select(element.current).datum(root).call(made);
    graph.current = made;
    return () => made.destroy();
  }, [root, width, showsExtra]);
  useEffect(() => graph.current?.search(search), [root, width, showsExtra, search]);

  const found = matchingTime(root, search);
  const keys = showsExtra
    ? [
        ["flame-more", "More than typical"],
        ["marker", "The same"],
        ["flame-less", "Less"],
      ]
    : [
        ["python", "Python"],
        ["native", "Native"],
        ["kernel", "Kernel"],
      ];
  return (
    <>
      <p class="legend">
        {keys.map(([color, label]) => (
          <Swatch key={color} color={`var(--${color})`} label={label!} />
        ))}
        <span role="status">
          {search &&
            (found > 0 ? (
              <Swatch
                color="var(--match)"
                label={`Matches take ${format(found)}, ${percent(found / root.value)}`}
              />
            ) : (
              "Nothing matches."
            ))}
        </span>
      </p>
      <div ref={element} class="flame" />
    </>
  );
}
