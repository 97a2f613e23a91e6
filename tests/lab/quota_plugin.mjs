// A provider whose plan is whatever the test has written to quota.json, in the Gateway's home.
import { appendFileSync, readFileSync } from "node:fs";

export default function register(api) {
  api.registerProvider({
    id: "lab",
    label: "Lab",
    auth: [],
    resolveUsageAuth: () => ({ token: "none" }),
    async fetchUsageSnapshot() {
      appendFileSync(`${process.env.HOME}/quota.log`, "asked\n");
      return { provider: "lab", displayName: "Lab", ...JSON.parse(readFileSync(`${process.env.HOME}/quota.json`)) };
    },
  });
}
