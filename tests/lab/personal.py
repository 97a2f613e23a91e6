"""A stock Gateway as one person sets it up: their Telegram chat is the main session, and nobody is named the owner."""

import base64

from tests.lab.openclaw import RealGateway, lab_model
from tests.lab.telegram import Telegram

ME, FRIEND = 11, 22
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


class PersonalGateway(RealGateway):
    """It also has a model with a small window, and a fallback with a smaller one than its usual model."""

    def __init__(self, version, home, model):
        self.telegram = Telegram()
        channel = self.telegram.channel_config | {"dmPolicy": "allowlist", "allowFrom": [str(ME)]}
        models = [lab_model("spare", contextWindow=200_000), lab_model("narrow", contextWindow=65_536)]
        provider = {"baseUrl": model.url, "apiKey": "none", "api": "openai-completions", "models": models}
        config = {
            "channels": {"telegram": channel},
            "models": {"providers": {"other": provider}},
            "agents": {"defaults": {"model": {"fallbacks": ["other/spare"]}}},
        }
        super().__init__(version, home, model, config, {"OPENCLAW_SKIP_CHANNELS": "0"})

    def stop(self):
        super().stop()
        self.telegram.shutdown()
        self.telegram.server_close()
