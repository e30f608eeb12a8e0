// The admin port's JSON, and the token that opens it.

/**
 * @typedef {"allow" | "deny" | "error"} Decision
 * @typedef {Record<Decision, number>} Tally
 *
 * @typedef {object} Agent
 * @property {string} name
 * @property {string} url
 * @property {boolean} up
 * @property {string | null} problem
 * @property {string[]} dialects
 * @property {{ address: string, up: boolean }[]} replicas
 *
 * @typedef {object} Status
 * @property {string} version
 * @property {string} url
 * @property {string | null} unready
 * @property {{ count: number, failure: string | null }} reloads
 * @property {number} connections
 * @property {number} streams
 * @property {number} outbox
 * @property {Agent[]} agents
 *
 * @typedef {object} AuditRecord
 * @property {string} time
 * @property {string} event
 * @property {Decision} decision
 * @property {string} [principal]
 * @property {string} [client]
 * @property {string} [agent]
 * @property {string} [operation]
 * @property {string} [method]
 * @property {string} [rule]
 * @property {string} [reason]
 * @property {string} [cause]
 * @property {string} [detail]
 * @property {string[]} [observed]
 * @property {Record<string, number>} [stripped_in]
 * @property {Record<string, number>} [stripped_out]
 * @property {number} [count]
 * @property {number} [duration_us]
 *
 * @typedef {{ cursor: number, records: AuditRecord[], now: number, seconds: [number, Tally][] }} Activity
 * @typedef {{ caller: string, agent: string, allowed: string[] }} Cell
 * @typedef {{ agents: string[], callers: string[], cells: Cell[], truncated: boolean }} Grid
 * @typedef {Record<"rules" | "limits" | "contracts" | "conditions", string[]>} Reasons
 * @typedef {Reasons & { allowed: boolean, reason: string }} Explanation
 * @typedef {{ status: Status, activity: Activity, grid: Grid, explain: Explanation }} Answers
 */

const TOKEN = "a2a-gate.token";

/** The gateway wants a token, or another one. */
export class Locked extends Error {}

/**
 * Keeps the token for this tab only.
 * @param {string} token
 */
export function useToken(token) {
  sessionStorage.setItem(TOKEN, token);
}

/**
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {Record<string, string>} query
 * @returns {Promise<Answers[Name]>}
 */
export async function ask(name, query = {}) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = new Headers();
  // A header cannot carry other characters, so such a token can only be wrong.
  if (token && /^[ -~]+$/.test(token)) headers.set("authorization", `Bearer ${token}`);
  const answer = await fetch(`api/${name}?${new URLSearchParams(query)}`, { headers });
  if (answer.status === 401) throw new Locked(token ? "That is not the token." : "");
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}
