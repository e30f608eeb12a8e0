// The console's loop: ask the gateway once a second, and show what it says.

import { loadAccess } from "./access.js";
import { Locked, ask, useToken } from "./api.js";
import { showCharts } from "./charts.js";
import { addDecisions } from "./decisions.js";
import { badge, byId, field, fill, make, row } from "./dom.js";

/** @import { Agent, Status } from "./api.js" */

const MOST_AGENTS = 200;

let cursor = 0;
/** @type {number | undefined} The number of reloads when the grid was fetched. */
let gridVersion;

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  useToken(field("token").value);
  byId("login").hidden = true;
  poll();
});
poll();

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } catch (error) {
    if (error instanceof Locked) {
      fill(byId("login-failure"), error.message);
      fill(byId("state"));
      byId("main").hidden = true;
      byId("login").hidden = false;
      field("token").select();
      return;
    }
    fill(byId("state"), badge("error", "unreachable"));
    // The gateway may come back with another policy.
    gridVersion = undefined;
  }
  setTimeout(poll, 1000);
}

async function refresh() {
  const status = await ask("status");
  const activity = await ask("activity", { after: String(cursor) });
  cursor = activity.cursor;
  addDecisions(activity.records);
  showCharts(activity);
  showStatus(status);
  if (gridVersion !== status.reloads.count) await loadAccess();
  gridVersion = status.reloads.count;
  byId("main").hidden = false;
}

/** @param {Status} status */
function showStatus(status) {
  fill(byId("identity"), `${status.version} · ${status.url}`);
  fill(byId("state"), status.unready ? badge("error", status.unready) : badge("allow", "ready"));
  byId("reload").hidden = !status.reloads.failure;
  fill(byId("reload-failure"), status.reloads.failure ?? "");

  const figures = {
    "Agents up": `${status.agents.filter((agent) => agent.up).length} of ${status.agents.length}`,
    Connections: status.connections,
    "Open streams": status.streams,
    "Notifications waiting": status.outbox,
  };
  const figure = (/** @type {[string, string | number]} */ [name, value]) =>
    make("div", "", make("dt", "", name), make("dd", "", value.toLocaleString("en")));
  fill(byId("figures"), ...Object.entries(figures).map(figure));

  const downFirst = status.agents.toSorted((a, b) => Number(a.up) - Number(b.up));
  const more = status.agents.length - MOST_AGENTS;
  const rest = more > 0 ? [row(make("span", "quiet", `and ${more} more`))] : [];
  fill(byId("agents"), ...downFirst.slice(0, MOST_AGENTS).map(agentRow), ...rest);
}

/** @param {Agent} agent */
function agentRow(agent) {
  const name = make("b", "", agent.name);
  name.title = agent.url;
  const health = agent.up ? badge("allow", "up") : badge("error", "down");
  const replicas = agent.replicas.map(({ address, up }) => make("div", up ? "" : "error", up ? address : `${address} (down)`));
  return row(
    name,
    make("div", "", health, make("div", "quiet", agent.problem ?? "")),
    make("div", "lines", ...replicas),
    make("div", "lines", ...agent.dialects.map((dialect) => make("div", "", dialect))),
  );
}
