// Who may call what: the grid, and the form that says why.

import { ask } from "./api.js";
import { badge, button, byId, field, fill, make, passes } from "./dom.js";

/** @import { Explanation, Grid } from "./api.js" */

const OPERATIONS = ["card", "extended_card", "send", "get", "list", "cancel", "subscribe", "push"];
const MOST_ROWS = 100;
const MOST_COLUMNS = 20;

/** @type {Grid} */
let grid = { agents: [], callers: [], cells: [], truncated: false };

for (const id of ["grid-callers", "grid-agents"]) byId(id).addEventListener("input", draw);
byId("explain").addEventListener("submit", (event) => {
  event.preventDefault();
  explain();
});

export async function loadAccess() {
  grid = await ask("grid");
  const suggest = (/** @type {string} */ id, /** @type {string[]} */ names) =>
    fill(byId(id), ...names.slice(0, 10_000).map((name) => new Option(name)));
  suggest("caller-names", grid.callers);
  suggest("agent-names", grid.agents);
  suggest("operation-names", OPERATIONS);
  draw();
  // An answer from the previous policy may no longer be true.
  if (byId("explanation").hasChildNodes()) await explain();
}

function draw() {
  const callers = grid.callers.filter((name) => passes(name, "grid-callers"));
  const agents = grid.agents.filter((name) => passes(name, "grid-agents"));
  const allowed = new Map(grid.cells.map((cell) => [`${cell.caller}\n${cell.agent}`, cell.allowed]));
  const columns = agents.slice(0, MOST_COLUMNS);
  const rows = callers.slice(0, MOST_ROWS).map((caller) => {
    const cells = columns.map((agent) => cell(caller, agent, allowed.get(`${caller}\n${agent}`)));
    return make("tr", "", make("th", "", caller), ...cells);
  });
  const head = make("tr", "", ...["Caller", ...columns].map((name) => make("th", "", name)));
  fill(byId("grid"), make("thead", "", head), make("tbody", "", ...rows));

  const notes = [
    (callers.length > MOST_ROWS || agents.length > MOST_COLUMNS) &&
      `Showing ${rows.length} of ${callers.length} callers and ${columns.length} of ${agents.length} agents.`,
    grid.truncated && "The policy allows more pairs than are listed. Choose a ? to ask about one.",
  ];
  fill(byId("grid-note"), notes.filter(Boolean).join(" "));
}

/**
 * @param {string} caller
 * @param {string} agent
 * @param {string[] | undefined} allowed
 */
function cell(caller, agent, allowed) {
  const everything = OPERATIONS.every((operation) => allowed?.includes(operation));
  const names = everything ? ["all", ...(allowed ?? []).filter((name) => !OPERATIONS.includes(name))] : allowed;
  const choose = () => {
    field("explain-caller").value = caller;
    field("explain-agent").value = agent;
    field("explain-operation").value ||= "send";
    explain();
  };
  const text = names?.join(", ") ?? (grid.truncated ? "?" : "nothing");
  return make("td", "", button(text, choose, allowed ? "allow" : "quiet"));
}

async function explain() {
  const typed = (/** @type {string} */ name) => field(`explain-${name}`).value.trim();
  const question = { caller: typed("caller"), agent: typed("agent"), operation: typed("operation") };
  try {
    fill(byId("explanation"), ...describe(await ask("explain", question)));
  } catch (error) {
    fill(byId("explanation"), make("p", "error", error instanceof Error ? error.message : String(error)));
  }
}

/** @param {Explanation} answer */
function describe(answer) {
  const verdict = answer.allowed ? "allow" : "deny";
  const lists = { Rules: answer.rules, "Rate limits": answer.limits, Contracts: answer.contracts, Conditions: answer.conditions };
  const sections = Object.entries(lists)
    .filter(([, lines]) => lines.length > 0)
    .map(([title, lines]) => make("div", "", make("h3", "", title), make("ul", "", ...lines.map((line) => make("li", "", line)))));
  return [make("p", "", badge(verdict, verdict), ` because ${answer.reason}`), make("div", "reasons", ...sections)];
}
