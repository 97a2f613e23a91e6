"""How much labelled evidence recall finds, and what 100 generations and 400 MB cost it.

Usage: python -m tests.bench.recall FOLDER [--quality-only]. FOLDER holds chat-N.jsonl with chat-N.questions.jsonl.
"""

import argparse
import json
import random
import subprocess
import sys
import sysconfig
import tempfile
from itertools import cycle, pairwise
from pathlib import Path
from statistics import mean, median

from keeper_core.recall.index import INDEX
from keeper_core.recall.search import Recall
from keeper_core.state.store import Store
from keeper_core.transcript.messages import Message
from tests.bench.rig import guard, verdict
from tests.lab.archives import Lineage
from tests.lab.home import Home
from tests.lab.notes import used
from tests.lab.openclaw import free_port

ROOM, GENERATIONS, GENERATION_BYTES, ROUNDS = 4_000, 100, 4_000_000, 7
KEY = "agent:main:long"
QUESTIONS = [
    "why did we raise the socket timeout, and what was the error?",
    "return self value if not None",  # each word is in a large share of all passages
    "_find_and_load_unlocked",
]
# A child's peak includes its parent's, so the keeper is started by a process that is smaller than it is.
USAGE_OF_CHILD = """import resource, subprocess, sys
assert subprocess.check_output(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)"""


def lines_of(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def evidence_found(chat, store):
    """For each question, the share of its evidence that the results hold. A generation is 50 turns."""
    lineage, messages, ids = Lineage(store, chat.stem), lines_of(chat), {}
    starts = [index for index, raw in enumerate(messages) if raw["role"] == "user"][50::50]
    for start, end in pairwise([0, *starts, None]):
        archive = lineage.add(map(Message, messages[start:end]))
        ids |= {(archive.manifest.generation, one.seq): one.raw.get("id") for one in archive.messages()}
    recall = Recall([lineage.past()])
    for labelled in lines_of(chat.with_suffix(".questions.jsonl")):
        passages = recall.ask(labelled["question"], ROOM)
        assert sum(len(passage.text) for passage in passages) <= ROOM
        found = {ids[passage.generation, passage.seq] for passage in passages}
        yield mean(evidence in found for evidence in labelled["evidence"])


def quality(chats, folder):
    shares = []
    for chat in chats:
        found = list(evidence_found(chat, Store(folder / "chats")))
        print(f"{chat.stem}: {mean(found):.1%} of the evidence for {len(found)} questions")
        shares += found
    figure = f"{mean(shares):.1%} of the evidence within {ROOM:,} characters"
    return verdict(figure, "82% or more", mean(shares) >= 0.82)


def work(chats):
    """Endless turns: words from the chats, and as tool output the source of Python's standard library."""
    dice = random.Random(0)
    speech = cycle(Message(raw) for chat in chats for raw in lines_of(chat))
    library = Path(sysconfig.get_path("stdlib"))
    for path in cycle(sorted(one for one in library.rglob("*.py") if "site-packages" not in one.parts)):
        source = path.read_text(encoding="utf-8", errors="replace")
        for start in range(0, len(source), 12_000):
            output = f"{dice.randbytes(20).hex()}\n{source[start : start + 12_000]}"
            yield [next(speech), *used("read", output=output, path=str(path)), next(speech)]


def grow(lineage, turns, generations):
    for _ in range(generations):
        messages, size = [], 0
        while size < GENERATION_BYTES:
            messages += (turn := next(turns))
            size += sum(len(message.to_line()) for message in turn)
        lineage.add(messages)


def measured(home, *arguments):
    """The CPU seconds and the peak megabytes of one run of keeper-tui."""
    command = [sys.executable, "-c", USAGE_OF_CHILD, sys.executable, "-m", "keeper_tui", *arguments]
    printed = subprocess.run(command, env=home.env, check=True, capture_output=True, timeout=3_600).stdout
    return tuple(map(float, printed.split()))


def scale(chats, folder):
    home = Home(folder / "keeper", f"ws://127.0.0.1:{free_port()}", "unused")  # no Gateway answers
    home.configure(gateway={"name": "bench"})
    lineage, turns, costs = Lineage(Store.from_config(home.config), KEY), work(chats), []
    index = lineage.store.folder(KEY) / INDEX
    for generations in (GENERATIONS // 5, GENERATIONS - GENERATIONS // 5):
        grow(lineage, turns, generations)
        index.unlink(missing_ok=True)
        size = sum(archive.manifest.size for archive in lineage.past().archives)
        seconds, memory = measured(home, "recall", KEY, QUESTIONS[0])
        print(
            f"{size / 1e6:.0f} MB indexed in {seconds:.1f} s of CPU and {memory:.0f} MB of memory", flush=True
        )
        costs.append(seconds / size)
    share, growth = index.stat().st_size / size, costs[1] / costs[0]
    yield guard(f"indexing takes {memory:.0f} MB", "under 80 MB", memory < 80)
    yield guard(
        f"at five times the size a byte takes {growth:.2f} times as long", "1.1 or less", growth <= 1.1
    )
    yield guard(f"the index is {share:.0%} of the archives", "17% or less", share <= 0.17)
    for question in QUESTIONS:
        rounds = [
            (measured(home, "recall", KEY, question)[0], measured(home, "recall", "--help")[0])
            for _ in range(ROUNDS)
        ]
        asking, starting = map(median, zip(*rounds, strict=True))
        figure = f"{question!r}: {asking:.2f} s, {asking / starting:.2f} times `recall --help`"
        yield guard(figure, "1.4 or less", asking <= 1.4 * starting)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--quality-only", action="store_true")
    args = parser.parse_args()
    chats = sorted(one for one in args.data.glob("chat-*.jsonl") if ".questions" not in one.name)
    if not chats:
        parser.error(f"{args.data} holds no chat-N.jsonl. docs/recall.md says what it needs.")
    with tempfile.TemporaryDirectory(prefix="keeper-bench-") as folder:
        verdicts = [quality(chats, Path(folder)), *(() if args.quality_only else scale(chats, Path(folder)))]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
