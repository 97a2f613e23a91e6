"""A model server that records every request: the only proof of what an agent was told."""

import json
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    """How the model answers one request."""

    text: str = "Understood."
    prompt_tokens: int | None = None  # by default a quarter of the request's characters
    cached_tokens: int = 0
    output_tokens: int = 10
    reports_usage: bool = True
    thinking: str = ""
    tool: tuple[str, dict] | None = None
    commentary: str = ""  # beside the tool call, on Codex
    status: int = 200
    held: bool = False  # answer only after release(), so that a turn runs for as long as a test needs
    asked: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    def release(self):
        self.released.set()

    def usage(self, prompt):
        return {
            "prompt_tokens": prompt,
            "completion_tokens": self.output_tokens,
            "total_tokens": prompt + self.output_tokens,
            "prompt_tokens_details": {"cached_tokens": self.cached_tokens},
        }


def text_of(message):
    content = message.get("content") or ""
    return (
        content
        if isinstance(content, str)
        else "\n".join(part.get("text") or text_of(part) for part in content)
    )


def newest_input(request):
    """All that follows the agent's last words: the user's message, OpenClaw's additions, tool results."""
    texts = []
    for message in reversed(request["messages"]):
        if message["role"] in ("system", "developer") or (
            message["role"] == "assistant" and text_of(message)
        ):
            break
        texts.append(text_of(message))
    return "\n".join(reversed(texts))


def is_recap(request):
    """Whether it is for OpenClaw's activity feed. Such a call quotes the chat, and is in no transcript."""
    return not request.get("tools") and '{"previousRecap"' in newest_input(request)


class ModelServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, api=None):
        super().__init__(("127.0.0.1", 0), api or Completions)
        self.requests = []
        self.metered = []  # (request, the usage that was reported for it)
        self.too_large = set()  # a request that holds one of these words overflows the model's real window
        self._scripts = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}/v1"

    def when(self, trigger, **how):
        """Answer the next request whose newest input holds `trigger` with `Reply(**how)`, once."""
        reply = Reply(**how)
        with self._lock:
            self._scripts.append((trigger, reply))
        return reply

    def forget(self, replies):
        """Withdraw scripted replies that may not have been used."""
        with self._lock:
            self._scripts = [script for script in self._scripts if script[1] not in replies]

    def requests_for(self, trigger):
        """Those whose newest input holds `trigger`. Gateways share this server, so order alone says nothing."""
        return [request for request in self.requests if trigger in newest_input(request)]

    def context_for(self, trigger):
        """All the text that the model saw in the latest of them."""
        return "\n".join(map(text_of, self.requests_for(trigger)[-1]["messages"]))

    def bill_for(self, word):
        """The price of each request that held `word`, at the lab's prices."""
        return [self._price(request, usage) for request, usage in self.metered if word in json.dumps(request)]

    def _price(self, request, usage):
        cached = usage["prompt_tokens_details"]["cached_tokens"]
        fresh = usage["prompt_tokens"] - cached
        return (self._fresh_price(request) * fresh + 0.5 * cached + 30 * usage["completion_tokens"]) / 1e6

    def _fresh_price(self, request):
        if self.RequestHandlerClass is not AnthropicMessages:
            return 5
        return 10 if asks_for_an_hour(request) else 6.25

    def take(self, request):
        if is_recap(request):
            return Reply()
        with self._lock:
            self.requests.append(request)
            if any(word in json.dumps(request) for word in self.too_large):
                return Reply("This model's maximum context length is 55000 tokens.", status=400)
            newest = newest_input(request)
            for index, (trigger, _) in enumerate(self._scripts):
                if trigger in newest:
                    return self._scripts.pop(index)[1]
        return Reply()

    def handle_error(self, request, client_address):
        """An aborted turn hangs up on the model, which is no error here."""

    def stop(self):
        self.shutdown()
        self.server_close()


class Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(body)
        reply = self.server.take(request)
        offered = {tool["function"]["name"] for tool in request.get("tools", ())}
        if reply.tool and reply.tool[0] not in offered and "tool_call" in offered:  # Tool Search hides it
            reply.tool = "tool_call", {"id": reply.tool[0], "args": reply.tool[1]}
        reply.asked.set()
        if reply.held:
            reply.released.wait(300)
        self.send_response(reply.status)
        self.send_header("Content-Type", "text/event-stream" if reply.status == 200 else "application/json")
        self.end_headers()
        if reply.status != 200:
            self.wfile.write(json.dumps({"error": {"message": reply.text}}).encode())
            return
        for chunk in chunks(reply, len(body) // 4):
            if "usage" in chunk:
                self.server.metered.append((request, chunk["usage"]))
            frame = {"id": "lab", "object": "chat.completion.chunk", "model": request["model"], **chunk}
            self.wfile.write(f"data: {json.dumps(frame)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


class AnthropicMessages(Completions):
    """Anthropic's own API. What is not read from its cache is written to it."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(body)
        reply = self.server.take(request)
        reply.asked.set()
        if reply.held:
            reply.released.wait(300)
        usage = reply.usage(reply.prompt_tokens or len(body) // 4)
        if not is_recap(request):
            self.server.metered.append((request, usage))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in anthropic_events(request, reply, usage["prompt_tokens"] - reply.cached_tokens):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())


def asks_for_an_hour(request):
    return '"ttl": "1h"' in json.dumps(request.get("system"))


def anthropic_events(request, reply, written):
    lifetime = "1h" if asks_for_an_hour(request) else "5m"
    usage = {
        "input_tokens": 0,
        "output_tokens": reply.output_tokens,
        "cache_read_input_tokens": reply.cached_tokens,
        "cache_creation_input_tokens": written,
        "cache_creation": {f"ephemeral_{lifetime}_input_tokens": written},
    }
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}
    if reply.tool:
        name, arguments = reply.tool
        offered = {tool["name"] for tool in request.get("tools", ())}
        if name not in offered and "tool_call" in offered:  # Tool Search hides it
            name, arguments = "tool_call", {"id": name, "args": arguments}
        block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex[:12]}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "content": []}
    yield {"type": "message_start", "message": {**message, "model": request["model"], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    ending = {"stop_reason": "tool_use" if reply.tool else "end_turn"}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def chunks(reply, default_prompt_tokens):
    def delta(finish=None, **fields):
        return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}

    if reply.thinking:
        yield delta(role="assistant", reasoning_content=reply.thinking)
    if reply.tool:
        function = {"name": reply.tool[0], "arguments": json.dumps(reply.tool[1])}
        call = {"index": 0, "id": f"call{uuid.uuid4().hex[:12]}", "type": "function", "function": function}
        yield delta(role="assistant", tool_calls=[call])
    else:
        yield delta(role="assistant", content=reply.text)
    yield delta("tool_calls" if reply.tool else "stop")
    if reply.reports_usage:
        yield {"choices": [], "usage": reply.usage(reply.prompt_tokens or default_prompt_tokens)}
