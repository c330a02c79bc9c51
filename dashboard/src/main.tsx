import { type JSX, render } from "preact";
import { useEffect, useErrorBoundary, useRef } from "preact/hooks";
import { setToken } from "./data/api";
import { link, type Route, useRoute } from "./data/route";
import type { Session } from "./data/types";
import { LIVE_MS, useApi } from "./data/use_api";
import { ComparePage } from "./pages/compare";
import { FrontPage } from "./pages/front";
import { JobPage } from "./pages/job";
import { NodesPage } from "./pages/nodes";
import { RunPage } from "./pages/run";
import { SignIn } from "./pages/sign_in";
import { Empty, Loaded, Problem, useKeys } from "./parts/basics";
import { OutageBanner } from "./parts/outage_banner";
import { SessionContext } from "./parts/session";
import { ThemeContext, useThemeChoice } from "./parts/theme";
import "./style/theme.css";
import "./style/page.css";
import "./style/controls.css";
import "./style/charts.css";

const KEYS = [
  ["← →", "The step before or after"],
  ["s", "The slowest step in view"],
  ["a", "Profile all steps in view"],
  ["+ − 0", "Zoom in, out, or to all steps"],
  ["/", "Search the flame graph"],
  ["Esc", "Close the step, and then the range"],
  ["?", "This list"],
];

function Page(route: Route): JSX.Element {
  const [error, reset] = useErrorBoundary();
  if (error) return <Problem message={`This view cannot be shown (${error})`} retry={reset} />;
  const [section, ...rest] = route.parts;
  if (section === undefined || (["runs", "jobs"].includes(section) && rest.length === 0))
    return <FrontPage {...route} />;
  if (section === "runs" && rest.length === 1) return <RunPage {...route} />;
  if (section === "jobs" && rest.length === 1) return <JobPage {...route} />;
  if (section === "nodes") return <NodesPage {...route} />;
  if (section === "compare") return <ComparePage {...route} />;
  return (
    <Empty>
      There is no such page. <a href={link([])}>See the runs</a>.
    </Empty>
  );
}

function App(): JSX.Element {
  const route = useRoute();
  const [theme, toggleTheme] = useThemeChoice();
  const session = useApi<Session>("session", { everyMs: 2 * LIVE_MS, isHeartbeat: true });
  const help = useRef<HTMLDialogElement>(null);
  useKeys({ "?": () => help.current?.showModal() });
  const place = route.parts.join("/");
  useEffect(() => void scrollTo(0, 0), [place]);

  const refusal =
    session.error?.status === 401 || session.error?.status === 403 ? session.error : undefined;
  const section = ["nodes", "compare"].find((name) => name === route.parts[0]);
  const signOut = (): void => {
    setToken("");
    location.reload();
  };
  return (
    <ThemeContext.Provider value={theme}>
      <header class="bar">
        <a class="brand" href={link([])}>
          <span aria-hidden="true">
            <i />
            <i />
            <i />
            <i />
          </span>
          stepscope
        </a>
        <nav>
          <a href={link([])} aria-current={!section}>
            Runs
          </a>
          {!session.data?.isViewer && (
            <a href={link(["nodes"])} aria-current={section === "nodes"}>
              Nodes
            </a>
          )}
          <a href={link(["compare"])} aria-current={section === "compare"}>
            Compare
          </a>
        </nav>
        <button class="quiet" onClick={() => help.current?.showModal()}>
          Keys
        </button>
        <button class="quiet" onClick={toggleTheme}>
          {theme === "dark" ? "Light" : "Dark"} theme
        </button>
        {session.data?.tokenName && (
          <button class="quiet" onClick={signOut}>
            Sign out {session.data.tokenName}
          </button>
        )}
      </header>
      <OutageBanner />
      <main>
        {refusal ? (
          <SignIn refusal={refusal} onToken={session.retry} />
        ) : (
          // Once there is a page, it reports its own trouble.
          <Loaded from={session.data ? { ...session, error: undefined } : session}>
            {(data) => (
              <SessionContext.Provider value={data}>
                <Page key={place} {...route} />
              </SessionContext.Provider>
            )}
          </Loaded>
        )}
      </main>
      <dialog ref={help} aria-label="Keys" onKeyDown={(event) => event.stopPropagation()}>
        <h2>Keys on a run’s page</h2>
        <table>
          <tbody>
            {KEYS.map(([keys, effect]) => (
              <tr key={keys}>
                <td>
                  <code>{keys}</code>
                </td>
                <td>{effect}</td>
              </tr>
            ))}
          </tbody>
        </table>
        <p class="pager">
          stepscope {session.data?.version} <a href="licenses.txt">Licences</a>
          <button onClick={() => help.current?.close()}>Close</button>
        </p>
      </dialog>
    </ThemeContext.Provider>
  );
}

render(<App />, document.getElementById("app")!);
