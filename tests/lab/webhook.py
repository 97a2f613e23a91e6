"""A webhook that records what it is sent."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


@contextmanager
def webhook_for(home, refusals=()):
    """Yields the posts that it took. It first answers 429 once for each Retry-After in `refusals`."""
    received, refusals = [], list(refusals)

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            post = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(429 if refusals else 204)
            if refusals:
                self.send_header("Retry-After", str(refusals.pop(0)))
            else:
                received.append(post)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        home.env["KEEPER_TUI_WEBHOOK_URL"] = f"http://127.0.0.1:{server.server_port}/hook"
        yield received
        server.shutdown()
