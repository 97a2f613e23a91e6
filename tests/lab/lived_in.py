"""A real Gateway with what people switch on. One serves all such tests, as each start takes many seconds."""

from keeper_core.advice.payback import HANDOVER_OUTPUT
from keeper_core.advice.workload import Workload
from keeper_core.transcript.markers import NOTE_OPENING
from tests.lab.install import OLD, line_of
from tests.lab.model import ModelServer, newest_input
from tests.lab.openclaw import RealGateway, lab_model
from tests.lab.telegram import Telegram

GROUP = -100777
OWNER = {"id": 11, "first_name": "Ada"}

REFERENCE = Workload()
TIERED_MODEL, TIER = "tiered/growing", 272_000
BASE_PRICES = {"input": 125, "cacheRead": 12.5, "cacheWrite": 0, "output": 750}
LONG_PRICES = {"input": 250, "cacheRead": 25, "cacheWrite": 0, "output": 1125}


class TelegramWithGroup(Telegram):
    @property
    def channel_config(self):
        return {**super().channel_config, "groupPolicy": "open", "groups": {"*": {"requireMention": False}}}

    def message(self, chat, text):
        group = {"chat": {"id": chat, "type": "supergroup", "title": "Team"}} if chat == GROUP else {}
        return {**super().message(chat, text), **group}

    def post(self, sender, text):
        self.receive({**self.message(GROUP, text), "from": {**sender, "is_bot": False}})


class GrowingModel(ModelServer):
    """Sizes each prompt by the replies that are really in it, so only a real cutover makes it shrink."""

    def take(self, request):
        reply = super().take(request)
        earlier = sum(message["role"] == "assistant" for message in request["messages"])
        reply.prompt_tokens = REFERENCE.initial_prompt_tokens + earlier * REFERENCE.growth_per_turn
        reply.cached_tokens = reply.prompt_tokens - REFERENCE.growth_per_turn if earlier else 0
        is_handover = NOTE_OPENING in newest_input(request)
        reply.output_tokens = HANDOVER_OUTPUT if is_handover else REFERENCE.output_per_turn
        return reply


class LivedInGateway(RealGateway):
    """It has a Telegram bot, a fallback model, an idle reset for groups, and a model with a price tier."""

    def __init__(self, version, home, model):
        self.telegram, self.growing = TelegramWithGroup(), GrowingModel()
        bands = [{**BASE_PRICES, "range": [0, TIER + 1]}, {**LONG_PRICES, "range": [TIER + 1]}]
        growing = lab_model("growing", cost={**BASE_PRICES, "tieredPricing": bands})
        tiered = {"baseUrl": self.growing.url, "apiKey": "none", "api": "openai-completions"}
        config = {
            "channels": {"telegram": self.telegram.channel_config},
            "commands": {"ownerAllowFrom": [f"telegram:{OWNER['id']}"]},
            "session": {
                "dmScope": "per-channel-peer",
                "resetByType": {"group": {"mode": "idle", "idleMinutes": 1}},
                "resetByChannel": {"telegram": {"mode": "idle", "idleMinutes": 1000}},  # spares its group
            },
            "agents": {"defaults": {"model": {"fallbacks": ["lab/large"]}}},
            "models": {"providers": {"tiered": {**tiered, "models": [growing]}}},
        }
        if line_of(version) == OLD:
            config["agents"]["defaults"]["compaction"] = {
                "truncateAfterCompaction": True,
                "keepRecentTokens": 100,
            }
        super().__init__(version, home, model, config, {"OPENCLAW_SKIP_CHANNELS": "0"})

    def stop(self):
        super().stop()
        self.growing.stop()
        self.telegram.shutdown()
        self.telegram.server_close()
