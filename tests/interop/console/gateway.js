// The real binary in front of a canned agent, on loopback.

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

const BINARY = process.env.A2A_GATE ?? fileURLToPath(new URL("../../../target/debug/a2a-gate", import.meta.url));

/** @param {string} caller */
const key = (caller) => `${caller}-0123456789abcdefghijklmnopqrstuvwxyz`;

/** An agent that completes every task, and is broken below `/archive`. */
async function startAgent() {
  let tasks = 0;
  const server = createServer(async (request, response) => {
    if (request.url?.startsWith("/archive")) return response.writeHead(503).end();
    response.setHeader("content-type", "application/json");
    if (request.method === "GET") {
      const served = { url: `http://${request.headers.host}/`, protocolBinding: "JSONRPC", protocolVersion: "1.0" };
      return response.end(JSON.stringify({ name: "agent", description: "", version: "1", supportedInterfaces: [served] }));
    }
    const { id } = /** @type {{ id: number }} */ (await json(request));
    const task = { id: `task-${++tasks}`, contextId: "context", status: { state: "TASK_STATE_COMPLETED" } };
    return response.end(JSON.stringify({ jsonrpc: "2.0", id, result: { task } }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { server, url: `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}` };
}

/**
 * @param {string} agent
 * @param {string} admin
 */
function policy(agent, admin) {
  const holds = (/** @type {string} */ name) => `api_key: { sha256: "${createHash("sha256").update(key(name)).digest("hex")}" }`;
  return `version: 1
listen: { address: 127.0.0.1:0, public_url: https://agents.example.com }
admin: { address: 127.0.0.1:0${admin} }
audit: { file: audit.jsonl }
callers:
  batch: { ${holds("batch")} }
  expenses: { ${holds("expenses")} }
  portal: { ${holds("portal")}, on_behalf_of: { header: X-End-User } }
agents:
  archive: { url: ${agent}/archive }
  invoices: { url: ${agent}, input: { media_types: [text/plain] } }
  research: { url: ${agent} }
rate_limits:
  - { callers: [batch], operations: [send], rate: 600/min, burst: 50 }
rules:
  - { name: finance, callers: [expenses, portal], agents: [invoices], allow: [all] }
  - { name: readers, callers: [portal], agents: [archive, research], allow: [card, send, get] }
  - { name: batch-submits, callers: [batch], agents: [invoices], allow: [card, send] }
`;
}

/** @param {string} [token] */
export async function startGateway(token) {
  const [agent, folder] = [await startAgent(), mkdtempSync(join(tmpdir(), "console-"))];
  const file = join(folder, "policy.yaml");
  const write = (more = "") => writeFileSync(file, policy(agent.url, token ? ", token: { env: TOKEN }" : "") + more);
  write();
  const child = spawn(BINARY, ["run", file], { env: { ...process.env, TOKEN: token }, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  let log = "";
  for await (const line of createInterface({ input: child.stderr })) {
    log += `${line}\n`;
    if (line.includes(" listening on ")) break;
  }
  child.stderr.resume();
  const [admin, main] = ["admin", "listening"].map((label) => log.match(`${label} on (.*)`)?.[1]);
  const stop = async () => {
    child.kill();
    await exited;
    agent.server.close();
    rmSync(folder, { recursive: true, force: true });
  };
  if (!main) throw await stop().then(() => new Error(log));

  /**
   * @param {string | null} caller
   * @param {string} name
   * @param {{ text?: string, method?: string, params?: object, user?: string }} options
   */
  async function call(caller, name, { text = "hello", method = "SendMessage", params, user } = {}) {
    params ??= { message: { messageId: "m", role: "ROLE_USER", parts: [{ text }] } };
    const headers = new Headers({ "content-type": "application/json", "a2a-version": "1.0" });
    if (caller) headers.set("x-api-key", key(caller));
    if (user) headers.set("x-end-user", user);
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
    const answer = await fetch(`http://${main}/agents/${name}`, { method: "POST", headers, body });
    await answer.text();
    return answer.headers.get("x-request-id") ?? "";
  }
  return { admin: `http://${admin}`, call, write, stop };
}
