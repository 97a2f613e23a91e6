// The keeper's companion in OpenClaw. It decides nothing: it passes questions to keeper-tui, and holds messages.
// One unhandled rejection ends the Gateway, so no promise here ever rejects.

import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { peekSystemEventEntries } from "openclaw/plugin-sdk/system-event-runtime";
import { registerCompaction } from "./compaction.js";

/** @typedef {{ command: string[], env: Record<string, string>, digest: string, answerMs: number, notes: string }} Settings */
/** @typedef {{ text: string, followUp?: boolean, note?: string }} Answer */
/** @typedef {{ text: string, resume: (result?: { handled: boolean }) => void }} Waiting */
/** @typedef {{ timer?: NodeJS.Timeout, waiting: Waiting[], isOver: boolean }} Hold */
/** @typedef {{ holds: Map<string, Hold>, endings: Map<string, { reason: string, at: number }> }} State */

const WORK_MS = 600_000;
const NOTE_MS = 90_000; // half of what OpenClaw allows, so that its own summary still has time
const LONGEST_HOLD_MS = 30_000;
const BETWEEN_RELEASES_MS = 400;
const ENDINGS_KEPT = 1_000;
const NO_ANSWER = "keeper-tui did not answer. On the Gateway's machine, run: keeper-tui doctor";

// OpenClaw registers a plugin again after each change of its config, and a hold must outlast that.
const shared = /** @type {Record<symbol, State>} */ (/** @type {unknown} */ (globalThis));
const { holds, endings } = (shared[Symbol.for("keeper-tui")] ??= { holds: new Map(), endings: new Map() });

/** @returns {Settings} What `keeper-tui companion install` wrote beside this file. */
function readSettings() {
  return JSON.parse(readFileSync(new URL("settings.json", import.meta.url), "utf8"));
}

/**
 * Ask the keeper. The request goes in on stdin, so nothing from a chat is ever an argument.
 * @param {Record<string, unknown>} request
 * @param {number} [timeout]
 * @returns {Promise<Answer>}
 */
function ask(request, timeout) {
  return new Promise((resolve) => {
    try {
      const { command, env, answerMs } = readSettings();
      const [program, ...args] = command;
      const options = {
        cwd: "/", // or Python would import the modules of the Gateway's folder
        env: { PATH: process.env.PATH, ...env },
        timeout: timeout ?? answerMs,
        // Only a rollover has anything to finish before it ends.
        killSignal: /** @type {NodeJS.Signals} */ (timeout ? "SIGTERM" : "SIGKILL"),
      };
      const child = execFile(program, args, options, (_error, output) => resolve(parsed(output)));
      child.stdin?.on("error", () => {}).end(JSON.stringify(request));
    } catch {
      resolve({ text: NO_ANSWER });
    }
  });
}

/**
 * @param {string} output
 * @returns {Answer}
 */
function parsed(output) {
  try {
    const { text, followUp, note } = JSON.parse(output);
    if (typeof note === "string") return { text: "", note };
    return typeof text === "string" && text ? { text, followUp: followUp === true } : { text: NO_ANSWER };
  } catch {
    return { text: NO_ANSWER };
  }
}

/**
 * Hold one session's messages, or hold them for longer. The hold ends by itself if the keeper dies.
 * @param {string} key
 */
function hold(key) {
  const held = holds.get(key) ?? { waiting: [], isOver: false };
  clearTimeout(held.timer);
  Object.assign(held, { isOver: false, timer: setTimeout(release, LONGEST_HOLD_MS, key).unref() });
  holds.set(key, held);
}

/**
 * Let the waiting messages go one at a time, so that they keep their order. New ones queue behind them.
 * @param {string} key
 */
function release(key) {
  const held = holds.get(key);
  if (!held) return;
  clearTimeout(held.timer);
  const next = held.waiting.shift();
  if (!next) {
    holds.delete(key);
    return;
  }
  Object.assign(held, { isOver: true, timer: setTimeout(release, BETWEEN_RELEASES_MS, key).unref() });
  next.resume();
}

/** @param {import("openclaw/plugin-sdk/core").OpenClawPluginApi} api */
export default function register(api) {
  let [digest, notes] = ["", ""];
  try {
    ({ digest, notes } = readSettings());
  } catch {
    api.logger.warn("keeper-tui: settings.json is unreadable. Run: keeper-tui companion install");
  }

  registerCompaction(api, notes, (request) => ask(request, NOTE_MS));

  api.registerCommand({
    name: "keeper",
    description: "Size, cost and rollover of this conversation",
    acceptsArgs: true,
    requiredScopes: ["operator.admin"], // without it, a stranger could run the command
    handler: async ({ sessionKey, agentId, args, channel, to, accountId, messageThreadId }) => {
      const route = { channel, to, accountId, threadId: messageThreadId };
      const request = { sessionKey, agentId, words: args ?? "", route };
      const { text, followUp } = await ask({ kind: "command", ...request });
      // A command counts as a running turn, so a rollover can only begin after this reply.
      if (followUp) void ask({ kind: "follow-up", ...request }, WORK_MS);
      return { text };
    },
  });

  api.registerTool(
    ({ sessionKey, agentId }) => ({
      name: "keeper_recall",
      label: "Recall",
      description:
        "Search the earlier parts of this conversation, which are no longer in your context. Give either " +
        "`question`, in the words likely used at the time, or `around`, a place such as 3:41, to read on from there.",
      parameters: { type: "object", properties: { question: { type: "string" }, around: { type: "string" } } },
      catalogMode: "direct-only",
      execute: async (_id, params) => {
        const { question, around } = /** @type {Record<string, unknown>} */ (params ?? {});
        const request = { sessionKey, agentId, words: String(question ?? ""), around: String(around ?? "") };
        const { text } = await ask({ kind: "recall", ...request });
        return { content: [{ type: "text", text }], details: {} };
      },
    }),
    { name: "keeper_recall" },
  );

  api.on("before_dispatch", ({ content }, { sessionKey }) => {
    const held = holds.get(sessionKey ?? "");
    if (held) return new Promise((resume) => held.waiting.push({ text: content, resume }));
  });

  api.on("session_end", ({ sessionKey, reason }) => {
    if (!sessionKey || !reason) return;
    endings.delete(sessionKey);
    endings.set(sessionKey, { reason, at: Date.now() / 1000 });
    if (endings.size > ENDINGS_KEPT) endings.delete([...endings.keys()][0]);
  });

  api.registerGatewayMethod(
    "keeper.hold",
    ({ params, respond }) => {
      const key = String(params.session);
      // A reset has aborted these already, and waits for them to end. The keeper tells their senders.
      if (params.drop) for (const { resume } of holds.get(key)?.waiting.splice(0) ?? []) resume({ handled: true });
      if (params.marker) hold(key);
      else if (!holds.get(key)?.isOver) release(key);
      respond(true, { waiting: holds.get(key)?.waiting.map(({ text }) => text) ?? [] });
    },
    { scope: "operator.admin" },
  );

  api.registerGatewayMethod(
    "keeper.status",
    ({ params, respond }) => {
      const key = String(params.session);
      const events = key ? peekSystemEventEntries(key, params.agent ? String(params.agent) : undefined).length : 0;
      respond(true, { digest, ending: endings.get(key) ?? null, events });
    },
    { scope: "operator.read" },
  );

  api.registerGatewayMethod(
    "keeper.check",
    async ({ respond }) => {
      const { text } = await ask({ kind: "check", sessionKey: "" });
      respond(true, { fault: text === "ok" ? "" : text });
    },
    { scope: "operator.admin" },
  );
}
