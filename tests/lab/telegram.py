"""A stand-in for Telegram's Bot API, so that a real Gateway has a chat to deliver to."""

import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.lab.user import eventually

BOT = {"id": 1, "is_bot": True, "first_name": "Lab", "username": "lab_bot"}


class Telegram(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), BotApi)
        self.delivered, self.ids = [], itertools.count(1)
        self._unconfirmed, self._arrival = [], threading.Condition()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def channel_config(self):
        address = {"botToken": "1:lab", "apiRoot": f"http://127.0.0.1:{self.server_port}"}
        return {
            "enabled": True,
            **address,
            "dmPolicy": "open",
            "allowFrom": ["*"],
            "streaming": {"mode": "off"},
        }

    def write(self, chat, text):
        sender = {"id": chat, "is_bot": False, "first_name": "Owner"}
        self.receive({**self.message(chat, text), "from": sender})

    async def ask(self, chat, text):
        """Write, and return what the bot then says."""
        heard = len(self.texts_in(chat))
        self.write(chat, text)
        return "\n".join(await eventually(lambda: self.texts_in(chat)[heard:]))

    def receive(self, message):
        with self._arrival:
            self._unconfirmed.append({"update_id": next(self.ids), "message": message})
            self._arrival.notify_all()

    def updates(self, offset):
        """As at Telegram, an update stays until a later offset confirms it, so an abandoned poll loses none."""
        with self._arrival:
            self._unconfirmed = [update for update in self._unconfirmed if update["update_id"] >= offset]
            self._arrival.wait_for(lambda: self._unconfirmed, timeout=1)
            return list(self._unconfirmed)

    def message(self, chat, text):
        return {
            "message_id": next(self.ids),
            "date": int(time.time()),
            "chat": {"id": chat, "type": "private"},
            "text": text,
        }

    def texts_in(self, chat):
        """What the bot has said there, but for a stock Gateway's first heartbeat, which comes at a random time."""
        texts = [message["text"] for message in self.delivered if message["chat"]["id"] == chat]
        return [text for text in texts if not text.startswith("First heartbeat")]

    def answer(self, method, params):
        if method == "getUpdates":
            return self.updates(int(params.get("offset") or 0))
        if method == "sendMessage":
            self.delivered.append(self.message(int(params["chat_id"]), params["text"]))
            return self.delivered[-1]
        return {"getMe": BOT, "getWebhookInfo": {"url": ""}}.get(method, True)

    def handle_error(self, request, client_address):
        """A Gateway that stops hangs up on its long poll."""


class BotApi(BaseHTTPRequestHandler):
    def do_POST(self):
        params = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        body = json.dumps(
            {"ok": True, "result": self.server.answer(self.path.rpartition("/")[2], params)}
        ).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass
