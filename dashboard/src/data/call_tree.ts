// Sums over call trees. It knows nothing of the page.
import type { CallTree, Code, Profile } from "./types";

export interface Frame {
  name: string;
  code?: Code;
  value: number;
  /** How much more it has than in the same number of typical steps. */
  extra: number;
  children: Frame[];
}

export interface FunctionRow {
  code: Code;
  wall: number;
  selfWall: number;
  cpu: number;
  selfCpu: number;
}

export function keyOf(code: Code): string {
  return [code.name, code.module, code.file, code.kind].join("\n");
}

/** Each node's time with its callees. Samples only estimate, so they are scaled to what was counted. */
function timesOf(tree: CallTree, cpuOnly: boolean, counted?: Profile): number[] {
  const roots = tree.nodes.filter((node) => node.parent === 0);
  const cpu = roots.reduce((sum, node) => sum + Number(node.cpuNs), 0);
  const waiting = roots.reduce((sum, node) => sum + Number(node.wallNs), 0) - cpu;
  const cpuScale = counted && cpu > 0 ? Number(counted.cpuNs) / cpu : 1;
  const waitScale =
    counted && waiting > 0 ? (Number(counted.wallNs) - Number(counted.cpuNs)) / waiting : 1;
  return tree.nodes.map(
    (node) =>
      cpuScale * Number(node.cpuNs) +
      (cpuOnly ? 0 : waitScale * (Number(node.wallNs) - Number(node.cpuNs))),
  );
}

export function framesOf(tree: CallTree, cpuOnly: boolean, counted?: Profile): Frame {
  return framesWith(tree, timesOf(tree, cpuOnly, counted));
}

/** For a tree of growth. Its frames' values are bytes. */
export function growthOf(tree: CallTree): Frame {
  return framesWith(
    tree,
    tree.nodes.map((node) => Number(node.growthBytes)),
  );
}

function framesWith(tree: CallTree, values: number[]): Frame {
  const root: Frame = { name: "all", value: 0, extra: 0, children: [] };
  const frames = [root];
  tree.nodes.forEach((node, i) => {
    const code = tree.functions[node.function]!;
    const frame: Frame = {
      name: code.name,
      code,
      value: values[i]!,
      extra: values[i]!,
      children: [],
    };
    frames.push(frame);
    if (frame.value > 0) frames[node.parent]!.children.push(frame);
    if (node.parent === 0) root.extra = root.value += frame.value;
  });
  return root;
}

/** Sets the extra times, against `scale` times the other tree. */
export function subtract(frame: Frame, other: Frame, scale: number): void {
  frame.extra = frame.value - scale * other.value;
  const others = new Map(other.children.map((child) => [keyOf(child.code!), child]));
  for (const child of frame.children) {
    const match = others.get(keyOf(child.code!));
    if (match) subtract(child, match, scale);
  }
}

export function matches(name: string, term: string): boolean {
  return term !== "" && name.toLowerCase().includes(term.toLowerCase());
}

export function matchingTime(frame: Frame, term: string): number {
  if (frame.code && matches(frame.name, term)) return frame.value;
  return frame.children.reduce((sum, child) => sum + matchingTime(child, term), 0);
}

/** The times of a flame graph, by function. A recursive function counts once. */
export function functionsOf(
  tree: CallTree,
  counted: Profile | undefined,
  withKernel: boolean,
): FunctionRow[] {
  const rows = new Map<string, FunctionRow>();
  const isShown = ({ code }: Frame): boolean => withKernel || code?.kind !== "FUNCTION_KIND_KERNEL";
  for (const [total, self] of [
    ["wall", "selfWall"],
    ["cpu", "selfCpu"],
  ] as const) {
    const open = new Set<string>();
    const visit = (frame: Frame): void => {
      const key = keyOf(frame.code!);
      const row = rows.get(key) ?? { code: frame.code!, wall: 0, selfWall: 0, cpu: 0, selfCpu: 0 };
      rows.set(key, row);
      const callees = frame.children.filter(isShown);
      row[self] += Math.round(callees.reduce((ns, callee) => ns - callee.value, frame.value));
      const isOutermost = !open.has(key);
      if (isOutermost) row[total] += frame.value;
      open.add(key);
      callees.forEach(visit);
      if (isOutermost) open.delete(key);
    };
    framesOf(tree, total === "cpu", counted)
      .children.filter(isShown)
      .forEach(visit);
  }
  return [...rows.values()];
}

/** A mean step's time, by the function that the server takes to name each part of the work. */
export function timesByOwner(profile: Profile): [Code, number][] {
  const { nodes, functions } = profile.stacks;
  const sums = new Map<number, number>();
  timesOf(profile.stacks, false, profile).forEach((ns, i) => {
    const { owner, parent } = nodes[i]!;
    const callers = nodes[parent - 1]?.owner;
    sums.set(owner, (sums.get(owner) ?? 0) + ns);
    if (callers !== undefined) sums.set(callers, sums.get(callers)! - ns);
  });
  return [...sums].map(([owner, ns]) => [functions[owner]!, ns / Number(profile.stepCount)]);
}
