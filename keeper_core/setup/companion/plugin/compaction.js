// Gives OpenClaw the keeper's note as a compaction's text, and gives the model the part that OpenClaw cannot store.

import { readdirSync, readFileSync, statSync } from "node:fs";
import { basename, join } from "node:path";

/** @typedef {{ sessionKey: string, agentId?: string, at: number }} Begun */
/** @typedef {{ text: string, stamps: Set<number>, at: number, dropped?: number[] }} Prepared */
/** @typedef {{ from: RegExp, to: string }} Replacement */
/** @typedef {{ begun: Map<string, Begun>, prepared: Map<string, Prepared> }} State */

const LONGEST_MS = 180_000; // after which OpenClaw gives a compaction up
const STAMPS_COMPARED = 20;

// OpenClaw registers a plugin again after each change of its config, and a compaction must outlast that.
const shared = /** @type {Record<symbol, State>} */ (/** @type {unknown} */ (globalThis));
const { begun, prepared } = (shared[Symbol.for("keeper-tui compaction")] ??= { begun: new Map(), prepared: new Map() });

/** @type {Map<string, { changedAt: number, replacement: Replacement }>} */
let read = new Map();

/** @param {string} text */
const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/**
 * Swap the stored text, which has the same first and last line, for the whole note. What OpenClaw appends goes too,
 * as it quotes turns that the user may have had forgotten. The rules that it repeats from the workspace stay.
 * @param {string} note
 * @returns {Replacement}
 */
function replacementFor(note) {
  const [first, last] = [note.slice(0, note.indexOf("\n")), note.slice(note.lastIndexOf("\n"))].map(literal);
  const end = "(\\n\\n<workspace-critical-rules>\\n[^]*)?\\n</summary>$";
  const start = '^([^<]{0,300}<summary>\\n(?:## Latest user request context\\n".*"\\n\\n)?)';
  const isErased = note.indexOf("\n") === note.lastIndexOf("\n"); // by `forget --all`, and then the stored text stays
  return {
    from: new RegExp(`${start}(${first}\\n[^]*?${last})[^]*?(?=${end})`),
    to: isErased ? "$1$2" : `$1${note.replaceAll("$", "$$$$")}`,
  };
}

/**
 * The replacements for the notes that the keeper has saved. One that cannot be read leaves its stored text.
 * @param {string} folder
 */
function replacementsIn(folder) {
  const earlier = read;
  read = new Map();
  for (const name of attempt(() => readdirSync(folder)) ?? []) {
    attempt(() => {
      const [path, known] = [join(folder, name), earlier.get(name)];
      const changedAt = statSync(path).mtimeMs;
      if (known?.changedAt === changedAt) read.set(name, known);
      else read.set(name, { changedAt, replacement: replacementFor(JSON.parse(readFileSync(path, "utf8")).text) });
    });
  }
  return [...read.values()].map(({ replacement }) => replacement);
}

/**
 * @template T
 * @param {() => T} work
 */
function attempt(work) {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/**
 * @param {import("openclaw/plugin-sdk/core").OpenClawPluginApi} api
 * @param {string} folder where the keeper saves whole notes
 * @param {(request: Record<string, unknown>) => Promise<{ note?: string }>} ask
 */
export function registerCompaction(api, folder, ask) {
  api.on("before_compaction", (_event, { sessionKey, agentId }) => {
    if (sessionKey) begun.set(`${agentId} ${sessionKey}`, { sessionKey, agentId, at: Date.now() });
  });

  api.on("after_compaction", (_event, { sessionKey, agentId }) => void begun.delete(`${agentId} ${sessionKey}`));

  api.registerCompactionProvider({
    id: "keeper-tui",
    label: "keeper-tui's note",
    // It is told no session. Of those whose compaction has begun, the times of the messages say which it is.
    summarize: async ({ messages }) => {
      for (const entries of [begun, prepared]) {
        for (const [name, { at }] of entries) if (Date.now() - at > LONGEST_MS) entries.delete(name);
      }
      const stamps = messages.slice(-STAMPS_COMPARED).map((message) => Number(Object(message).timestamp));
      for (const { sessionKey } of begun.values()) {
        const note = prepared.get(sessionKey);
        if (note && stamps.some((stamp) => note.stamps.has(stamp))) {
          note.dropped = stamps;
          return note.text;
        }
      }
      const { note } = await ask({ kind: "compaction", sessionKey: "", sessions: [...begun.values()], stamps });
      return note ?? ""; // then OpenClaw writes its own summary
    },
  });

  api.registerTextTransforms({
    // OpenClaw reads this for each run. An empty list would not be registered.
    get input() {
      return [{ from: /(?!)/, to: "" }, ...replacementsIn(folder)];
    },
  });

  api.registerGatewayMethod(
    "keeper.prepare",
    ({ params, respond }) => {
      const [key, text] = [String(params.session), String(params.text ?? "")];
      const stamps = new Set(Array.isArray(params.stamps) ? params.stamps : []);
      if (text) prepared.set(key, { text, stamps, at: Date.now() });
      else prepared.delete(key);
      respond(true, {});
    },
    { scope: "operator.admin" },
  );

  api.registerGatewayMethod(
    "keeper.notes",
    ({ params, respond }) => {
      replacementsIn(folder);
      const markers = [...read.keys()].map((name) => basename(name, ".json"));
      respond(true, { markers, dropped: prepared.get(String(params.session))?.dropped ?? [] });
    },
    { scope: "operator.read" },
  );
}
