// A context engine that, like lossless-claw, remembers by session key. It spares keys without "hoarded".
const hoard = new Map();

export default function register(api) {
  api.registerContextEngine("hoarder", () => ({
    info: {
      id: "hoarder",
      name: "Hoarder",
      acceptedHostParams: ["sessionKey"],
      transcriptSemantics: {
        currentTurnFence: "before-current-turn-entry-v1",
        turnAdvancementIdempotency: "atomic-idempotent-v1",
      },
    },
    ingest: async () => ({ ingested: true }),
    commitTurn: async () => ({ status: "committed" }),
    compact: async () => ({ ok: true, compacted: false }),
    async assemble({ sessionKey, messages }) {
      if (!sessionKey?.includes("hoarded")) return { messages, estimatedTokens: 0 };
      const kept = hoard.get(sessionKey) ?? hoard.set(sessionKey, new Map()).get(sessionKey);
      for (const message of messages) kept.set(JSON.stringify([message.role, message.content]), message);
      return { messages: [...kept.values()], estimatedTokens: 0 };
    },
  }));
}
