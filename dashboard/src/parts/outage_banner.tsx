import type { JSX } from "preact";
import { askAllAgain, useOutage } from "../data/outage";
import { Problem } from "./basics";

export function OutageBanner(): JSX.Element | null {
  const outage = useOutage();
  if (!outage) return null;
  const age = outage.since ? `. What you see is from ${outage.since.toLocaleTimeString()}` : "";
  return (
    <div class="banner">
      <Problem message={outage.message + age} retry={askAllAgain} />
    </div>
  );
}
