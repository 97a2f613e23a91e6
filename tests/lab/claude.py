"""A stand-in for the `claude` program, which OpenClaw runs as a script. It keeps threads as the real one does.

Each turn, it sends its whole thread to the lab's model, whose record then shows what the agent knew.
"""

import json
import os
import re
import sys
import uuid
from datetime import datetime, timezone
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener


def install(folder, model_url):
    """Gives a folder for the Gateway's PATH."""
    folder.mkdir(parents=True, exist_ok=True)
    program = folder / "claude"
    program.write_text(f'#!/bin/sh\nLAB_MODEL={model_url} exec "{sys.executable}" -IS "{__file__}" "$@"\n')
    program.chmod(0o755)
    return folder


class Thread:
    def __init__(self, name):
        self.name = name
        self.path = Path.home() / ".claude/projects" / re.sub(r"\W|_", "-", str(Path.cwd())) / f"{name}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def add(self, role, content, **more):
        entry = {
            "type": role,
            "uuid": str(uuid.uuid4()),
            "timestamp": datetime.now(timezone.utc).isoformat(),
            "message": {"role": role, "content": content, **more},
        }
        with self.path.open("a") as file:
            file.write(json.dumps(entry) + "\n")
        return {**entry, "session_id": self.name, "parent_tool_use_id": None}

    def ask(self):
        said = [json.loads(line)["message"] for line in self.path.read_text().splitlines()]
        body = json.dumps({"model": "claude", "messages": said}).encode()
        request = Request(f"{os.environ['LAB_MODEL']}/chat/completions", body)
        with build_opener(ProxyHandler({})).open(request, timeout=300) as answer:
            chunks = [json.loads(line[6:]) for line in answer if line.startswith(b"data: {")]
        return chunks[0]["choices"][0]["delta"], chunks[-1]["usage"]

    def take_turn(self, content):
        self.add("user", content)
        while True:
            said, used = self.ask()
            usage = {"input_tokens": used["prompt_tokens"], "output_tokens": used["completion_tokens"]}
            if "tool_calls" not in said:
                emit(self.add("assistant", [{"type": "text", "text": said["content"]}], usage=usage))
                result = {"type": "result", "subtype": "success", "result": said["content"], "usage": usage}
                return emit({**result, "session_id": self.name})
            (call,) = said["tool_calls"]
            use = {"name": call["function"]["name"], "input": json.loads(call["function"]["arguments"])}
            emit(self.add("assistant", [{"type": "tool_use", "id": call["id"], **use}], usage=usage))
            output = f"output of {call['function']['arguments']}"
            emit(self.add("user", [{"type": "tool_result", "tool_use_id": call["id"], "content": output}]))


def emit(record):
    print(json.dumps(record), flush=True)


def main(arguments):
    if "--version" in arguments:
        return print("2.1.300 (Claude Code)")
    if arguments[:2] == ["auth", "status"]:
        return emit({"loggedIn": True})
    named = [arguments[at + 1] for at, flag in enumerate(arguments) if flag in ("--session-id", "--resume")]
    thread = Thread(named[0] if named else str(uuid.uuid4()))
    for record in map(json.loads, sys.stdin):
        if record["type"] == "control_request":
            answer = {"subtype": "success", "request_id": record["request_id"], "response": {}}
            emit({"type": "control_response", "response": answer})
        elif record["type"] == "user":
            emit({"type": "system", "subtype": "init", "session_id": thread.name, "tools": ["Bash"]})
            emit({"type": "command_lifecycle", "state": "started", "command_uuid": record.get("uuid")})
            thread.take_turn(record["message"]["content"])
    return None


if __name__ == "__main__":
    main(sys.argv[1:])
