import type { ComponentChildren, JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { amended } from "../data/route";
import type { Int, Pagination } from "../data/types";
import type { Resource } from "../data/use_api";
import { age, count, dateTime, sentence } from "../data/words";

type Parent = { children?: ComponentChildren };

export function Card({
  title,
  tools,
  children,
}: Parent & { title: string; tools?: ComponentChildren }): JSX.Element {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {tools && <div class="tools">{tools}</div>}
      </header>
      {children}
    </section>
  );
}

export function Empty({ children }: Parent): JSX.Element {
  return <div class="empty">{children}</div>;
}

export function Problem({ message, retry }: { message: string; retry?: () => void }): JSX.Element {
  return (
    <p class="problem" role="alert">
      <span>{sentence(message)}</span>
      {retry && <button onClick={retry}>Try again</button>}
    </p>
  );
}

/** Shows that data is on its way, why it has not come, or the data. */
export function Loaded<Data>(props: {
  from: Resource<Data>;
  children: (data: Data) => ComponentChildren;
}): JSX.Element {
  const { data, error, stale, retry } = props.from;
  return (
    <>
      {error && (
        <Problem message={error.message} retry={error.status === 404 ? undefined : retry} />
      )}
      {!error && !data && (
        <div class="empty loading" role="status">
          Loading…
        </div>
      )}
      {data && (
        <div class="loaded" aria-busy={stale}>
          {props.children(data)}
        </div>
      )}
    </>
  );
}

export function Figures({ items }: { items: [string, ComponentChildren][] }): JSX.Element {
  return (
    <dl class="figures">
      {items
        .filter(([, value]) => value)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

/** Links that set one parameter of the address. The first is the default. */
export function Choice(props: {
  parameter: string;
  value?: string;
  options: [string, string][];
}): JSX.Element {
  const chosen = Math.max(
    props.options.findIndex(([value]) => value === props.value),
    0,
  );
  return (
    <span class="choice">
      {props.options.map(([value, label], i) => (
        <a
          key={value}
          href={amended({ [props.parameter]: i === 0 ? undefined : value })}
          aria-current={i === chosen}
        >
          {label}
        </a>
      ))}
    </span>
  );
}

export function Pager({
  page,
  parameter,
}: {
  page: Pagination;
  parameter: string;
}): JSX.Element | null {
  const offset = Number(page.offset);
  if (offset === 0 && !page.hasMore) return null;
  const total = Number(page.total);
  return (
    <p class="pager">
      {offset < total &&
        `${count(offset + 1)} to ${count(Math.min(offset + page.limit, total))} of ${count(total)}`}
      {offset > 0 && (
        <a
          class="button"
          href={amended({
            [parameter]: Math.max(Math.min(offset, total) - page.limit, 0) || undefined,
          })}
        >
          Previous
        </a>
      )}
      {page.hasMore && (
        <a class="button" href={amended({ [parameter]: offset + page.limit })}>
          Next
        </a>
      )}
    </p>
  );
}

/** "5 min ago". It keeps up with the clock, also when nothing else on the page changes. */
export function Age({ of }: { of: Int }): JSX.Element {
  const [, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), 10_000);
    return () => clearInterval(timer);
  }, []);
  return <span title={dateTime(of)}>{age(of)}</span>;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · stepscope`;
  }, [title]);
}

export function useWidth(): [{ current: HTMLDivElement | null }, number] {
  const element = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const measure = (): void => setWidth(element.current?.clientWidth ?? 0);
    const observer = new ResizeObserver(measure);
    observer.observe(element.current!);
    measure();
    return () => observer.disconnect();
  }, []);
  return [element, width];
}

/** Keys that work anywhere on the page but in a field. */
export function useKeys(actions: Record<string, () => void>): void {
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent): void => {
      const isTyping = (event.target as Element).closest("input, select, textarea");
      if (
        isTyping ||
        event.defaultPrevented ||
        event.ctrlKey ||
        event.metaKey ||
        event.altKey ||
        !Object.hasOwn(actions, event.key)
      )
        return;
      event.preventDefault();
      actions[event.key]!();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
}
