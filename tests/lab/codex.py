"""A real Gateway whose agent runs on real Codex, against a scripted model that speaks the Responses API."""

import json
import shutil
import uuid
from http.server import BaseHTTPRequestHandler

from tests.lab.install import install_codex
from tests.lab.model import ModelServer
from tests.lab.openclaw import RealGateway

MODEL = "openai/gpt-5.5"


class CodexGateway(RealGateway):
    """`codex` is its model server. The lab's other models are there too."""

    def __init__(self, version, home, model):
        self.codex = ModelServer(Responses)
        settings = {
            "openai_base_url": self.codex.url,
            "chatgpt_base_url": self.codex.url.replace("/v1", "/backend-api/"),
            "analytics.enabled": False,
            "check_for_update_on_startup": False,
            "features.plugins": False,
        }
        arguments = ["app-server", "--listen", "stdio://"]
        for name, value in settings.items():
            arguments += ["-c", f"{name}={json.dumps(value)}"]
        plugin = {"appServer": {"args": arguments}, "sessionCatalog": {"enabled": False}}
        # Without the pinned runtime and the empty utility model, OpenClaw would dial OpenAI itself.
        defaults = {
            "model": {"primary": MODEL},
            "utilityModel": "",
            "models": {MODEL: {"agentRuntime": {"id": "codex"}}},
        }
        config = {
            "models": {"mode": "merge"},
            "agents": {"defaults": defaults},
            "plugins": {"entries": {"codex": {"enabled": True, "config": plugin}}},
        }
        super().__init__(version, home, model, config, {"OPENAI_API_KEY": "none"})
        installed = install_codex()
        shutil.copytree(installed / "state", home / ".openclaw/state")  # it names the plugin's folder

    def stop(self):
        super().stop()
        self.codex.stop()


async def take_a_working_turn(user, prompt):
    """Three model calls: a patch with commentary, a command that fails, and the answer."""
    patch = "*** Begin Patch\n*** Add File: sum.py\n+print(1)\n*** End Patch\n"
    looking = {"commentary": "I'll look at the test first.", "thinking": "Off by one"}
    user.model.when(prompt, tool=("apply_patch", patch), prompt_tokens=30_000, **looking)
    command = ("exec_command", {"cmd": "echo ran-it; exit 3"})
    user.model.when("A sum.py", tool=command, prompt_tokens=31_000, cached_tokens=30_000)
    user.model.when("ran-it", text="Fixed: it was off by one.", prompt_tokens=32_000, cached_tokens=31_000)
    await user.say(prompt)


class Responses(BaseHTTPRequestHandler):
    def do_GET(self):
        """Turn a WebSocket down, so that Codex streams over HTTP."""
        self.send_error(426 if "Upgrade" in self.headers else 404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.path.endswith("/responses"):
            self.send_error(404)
            return
        request = json.loads(body)
        request["messages"] = [{"role": "system", "content": request.get("instructions", "")}]
        request["messages"] += filter(None, map(as_message, request["input"]))
        reply = self.server.take(request)
        prompt = reply.prompt_tokens or len(body) // 4
        self.server.metered.append((request, reply.usage(prompt)))
        usage = {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens},
            "output_tokens": reply.output_tokens,
            "total_tokens": prompt + reply.output_tokens,
        }
        name = f"resp_{uuid.uuid4().hex}"
        events = [
            {"type": "response.created", "response": {"id": name}},
            *({"type": "response.output_item.done", "item": item} for item in output_of(reply)),
            {"type": "response.completed", "response": {"id": name, "usage": usage}},
        ]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def as_message(item):
    """An item of the input as a chat message, which is what the model server's helpers read."""
    if item.get("type", "message") == "message":
        return {"role": item["role"], "content": item["content"]}
    if "output" in item:
        return {"role": "tool", "content": item["output"]}
    return None


def output_of(reply):
    name = uuid.uuid4().hex
    if reply.thinking:
        yield {
            "type": "reasoning",
            "id": f"rs_{name}",
            "summary": [{"type": "summary_text", "text": reply.thinking}],
        }
    if not reply.tool or reply.commentary:
        yield {
            "type": "message",
            "id": f"msg_{name}",
            "role": "assistant",
            "phase": "commentary" if reply.tool else "final_answer",
            "content": [{"type": "output_text", "text": reply.commentary or reply.text}],
        }
    if reply.tool:
        tool, arguments = reply.tool
        call = {"call_id": f"call_{name}", "name": tool}
        if isinstance(arguments, str):
            yield {"type": "custom_tool_call", **call, "input": arguments}
        else:
            yield {"type": "function_call", **call, "arguments": json.dumps(arguments)}
