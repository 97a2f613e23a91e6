"""A stand-in for the Nowledge Mem server, for the real nmem client to talk to."""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

PROGRAM = Path(sys.executable).with_name("nmem")


class NmemServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Endpoints)
        self.memories = {}  # title: content
        self.health = {"status": "ok", "version": "0.10.109", "database_connected": True}
        self.search_status = 200
        self.searches = []  # (query, limit)
        self.answering = threading.Event()  # cleared, searches hang
        self.answering.set()

    def env_for(self, home):
        """`nmem status` asks PyPI for updates unless its home says that it just has."""
        (home / ".nowledge-mem").mkdir(parents=True, exist_ok=True)
        checked = {"last_checked_epoch": int(time.time()), "latest": "0.0.1", "last_hinted_epoch": 0}
        (home / ".nowledge-mem/cli-update-check.json").write_text(json.dumps(checked))
        return {"HOME": str(home), "NMEM_API_URL": f"http://127.0.0.1:{self.server_port}"}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that is stopped for being slow hangs up, which is no error here."""

    def search(self, query, limit):
        self.searches.append((query, limit))
        self.answering.wait(60)
        hits = [
            {
                "id": title,
                "title": title,
                "content": content,
                "label_ids": [],
                "metadata": {"similarity_score": 0.9},
            }
            for title, content in self.memories.items()
        ][:limit]
        return {"memories": hits, "search_metadata": {"total_found": len(hits), "search_mode": "fast"}}


class Endpoints(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        if url.path == "/memories/search":
            query = parse_qs(url.query)
            self.answer(self.server.search_status, self.server.search(query["q"][0], int(query["limit"][0])))
        elif url.path.startswith("/health"):
            self.answer(200, self.server.health)
        else:
            self.answer(404, {"detail": "Not Found"})

    def answer(self, status, payload):
        body = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
