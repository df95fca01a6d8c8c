// Puts command-gate in front of each of OpenClaw's tool calls.
// `command-gate setup openclaw` prints the configuration.

import { execFile } from "node:child_process";
import { homedir } from "node:os";
import { resolve } from "node:path";

/**
 * @typedef {{ toolName: string, params: unknown }} Call
 * @typedef {{ workspaceDir?: string, sessionKey?: string }} Context
 * @typedef {{ title: string, description: string, allowedDecisions: string[] }} Question
 * @typedef {{ block: true, blockReason: string } | { requireApproval: Question } | undefined} Answer
 * @typedef {object} Api
 * @property {{ command?: string[] }} [pluginConfig]
 * @property {{ agents?: { defaults?: { workspace?: string } } }} [config]
 * @property {(name: string, hook: (call: Call, context?: Context) => Promise<Answer>) => void} on
 */

// Longer than the gate's own deadline, and shorter than OpenClaw waits for a hook.
const TIMEOUT_MS = 14_000;

/**
 * @param {string[]} command
 * @param {string} input
 * @returns {Promise<{ succeeded: boolean, output: string }>}
 */
function run([program = "", ...words], input) {
  return new Promise((done) => {
    const options = /** @type {const} */ ({ timeout: TIMEOUT_MS, killSignal: "SIGKILL" });
    const gate = execFile(program, words, options, (error, output) => done({ succeeded: !error, output }));
    // The gate stops reading input that is too large, and says so.
    gate.stdin?.on("error", () => {}).end(input);
  });
}

/**
 * @param {Api} api
 * @param {Call} call
 * @param {Context} [context]
 * @returns {Promise<Answer>}
 */
async function askGate(api, { toolName, params }, context) {
  const workspace = context?.workspaceDir ?? api.config?.agents?.defaults?.workspace ?? "~/.openclaw/workspace";
  const cwd = resolve(workspace.replace(/^~(?=\/|$)/, homedir));
  const request = JSON.stringify({ toolName, params, cwd, session_id: context?.sessionKey });
  const { succeeded, output } = await run(api.pluginConfig?.command ?? [], request);
  if (succeeded && output.trim() === "{}") return undefined;
  const { requireApproval, blockReason } = JSON.parse(output);
  if (succeeded && requireApproval) {
    return { requireApproval: { ...requireApproval, allowedDecisions: ["allow-once", "deny"] } };
  }
  return { block: true, blockReason: blockReason || "command-gate gave no reason" };
}

export default {
  id: "command-gate",
  /** @param {Api} api */
  register(api) {
    api.on("before_tool_call", (call, context) =>
      askGate(api, call, context).catch((error) => ({
        block: true,
        blockReason: `command-gate did not answer: ${error}`,
      })),
    );
  },
};
