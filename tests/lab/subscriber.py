"""A real Gateway with a subscription, a Telegram bot and a large AGENTS.md."""

import json
import shutil
import time
from pathlib import Path

from tests.lab.openclaw import RealGateway
from tests.lab.telegram import Telegram

OWNER, AGENTS_CHARS = 11, 18_000


def plan():
    resets_at = round(1000 * (time.time() + 7_200))
    windows = [("5h", 85), ("Week", 30)]
    return {
        "plan": "Max",
        "windows": [{"label": name, "usedPercent": used, "resetAt": resets_at} for name, used in windows],
    }


class SubscriberGateway(RealGateway):
    def __init__(self, version, home, model):
        self.telegram, folder = Telegram(), home / "quota"
        folder.mkdir(parents=True)
        shutil.copy(Path(__file__).with_name("quota_plugin.mjs"), folder / "index.mjs")
        manifest = {
            "id": "quota",
            "configSchema": {"type": "object"},
            "providers": ["lab"],
            "contracts": {"usageProviders": ["lab"]},
        }
        (folder / "openclaw.plugin.json").write_text(json.dumps(manifest))
        (home / "quota.json").write_text(json.dumps(plan()))
        (workspace := home / ".openclaw/workspace").mkdir(parents=True)
        (workspace / "AGENTS.md").write_text("Be brief, please.\n" * (AGENTS_CHARS // 18))
        config = {
            "channels": {"telegram": self.telegram.channel_config},
            "commands": {"ownerAllowFrom": [f"telegram:{OWNER}"]},
            "session": {"dmScope": "per-channel-peer"},
            "plugins": {"load": {"paths": [str(folder)]}, "entries": {"quota": {"enabled": True}}},
        }
        super().__init__(version, home, model, config, {"OPENCLAW_SKIP_CHANNELS": "0"})

    def stop(self):
        super().stop()
        self.telegram.shutdown()
        self.telegram.server_close()
