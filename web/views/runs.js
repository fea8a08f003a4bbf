// A source's schedule and runs.

/** @import { Resource } from "../lib/resource.js" */
/** @import { Config, Connector, Run } from "../lib/types.js" */

import { h } from "../lib/dom.js";
import { dateAndTime, duration, exact, plural, relative } from "../lib/format.js";
import { badge, section, table } from "./parts.js";

const MOST_RUNS = 10;

/** @type {(source: Connector, config: Config | undefined) => HTMLElement} */
export function schedule({ instances: [{ nextRun, lastSuccessfulRun, run }] }, config) {
  const ticks = config?.batchSourceConfig?.discoveryTriggererConfig;
  const next = nextRun && [relative(nextRun), h("small", "", dateAndTime(nextRun))];
  const facts = Object.entries({
    "Next run": next ?? "None is planned",
    "Last success": lastSuccessfulRun ? relative(lastSuccessfulRun) : "–",
    Cron: ticks && h("code", "", [ticks.__CRON__, ticks.timeZone].join(" ").trim()),
    "This run": run?.outcome === "running" && progress(run),
  });
  const pairs = facts.flatMap(([name, value]) =>
    value ? [h("dt", "", name), h("dd", "", value)] : [],
  );
  return section("Schedule", null, h("dl", "facts", pairs));
}

/** @param {Run} run */
function progress({ records, estimate }) {
  if (!estimate) return plural(records, "record");
  const bar = h("progress", { value: records, max: estimate, "aria-label": "This run" });
  return [bar, h("small", "", `${exact(records)} of about ${plural(estimate, "record")}`)];
}

/** @type {(source: Connector, resource: Resource<Run[]>) => HTMLElement} */
export function runList({ instances: [{ run: latest }] }, { value, error }) {
  if (!value?.length) {
    return section("Runs", h("p", "muted", error || (value ? "None yet" : "Reading…")));
  }
  const runs = value.map((run) => (run.number === latest?.number ? latest : run));
  const rows = runs.slice(-MOST_RUNS).map(({ number, outcome, started, durationMs, records }) => {
    const took = durationMs < 1000 ? `${durationMs} ms` : duration(durationMs);
    return {
      key: number,
      cells: [number, badge(outcome), relative(started), took, exact(records)],
    };
  });
  /** @type {[string, string?][]} */
  const columns = [["Run"], ["Outcome"], ["Started"], ["Took", "number"], ["Records", "number"]];
  return section("Runs", null, table(columns, rows.reverse()));
}
