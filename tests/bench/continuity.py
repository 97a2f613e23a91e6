"""What the note keeps of public conversations, beside the released note. docs/note.md describes the folder."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean

from tests.bench.rig import run, verdict

RELEASE = "efeafd5"
HERE = Path(__file__).parent
GENERATIONS, DAY = 10, 86_400_000


def lines_of(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


def text_of(message):
    return "\n".join(block["text"] for block in message["content"] if block["type"] == "text").strip()


def requests_in(messages):
    return [text_of(message) for message in messages if message["role"] == "user"]


def share_quoted(requests, note):
    """In order, so that one "ok" does not count for all. A long request counts by its start and its end."""
    held, quotes = 0, [quote.partition(">\n")[2].strip() for quote in note.split("\n</quote>")]
    for request in requests:
        ends = (request, request) if len(request) <= 400 else (request[:60], request[-30:])
        if found := [one for one in quotes if one.startswith(ends[0]) and one.endswith(ends[1])]:
            quotes.remove(min(found, key=len))
            held += 1
    return held / len(requests)


class Composers:
    """Each version composes in a process of its own, from the same files."""

    def __init__(self, folder):
        self.folder, self.trees = folder, (folder / "released", HERE.parents[1])
        self.trees[0].mkdir()
        source = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE.parents[1], timeout=60)
        subprocess.run(["tar", "-x"], input=source, cwd=self.trees[0], check=True, timeout=60)

    def __call__(self, generations, repeats=1):
        """The released result and today's, each with `note`, `first_seconds` and `seconds`."""
        with tempfile.TemporaryDirectory(dir=self.folder) as session:
            for number, messages in enumerate(generations):
                (folder := Path(session, f"{number:04}")).mkdir()
                (folder / "transcript.jsonl").write_text("".join(f"{json.dumps(one)}\n" for one in messages))
            command = [sys.executable, "-m", "composer", session, str(repeats)]
            environments = [os.environ | {"PYTHONPATH": f"{tree}{os.pathsep}{HERE}"} for tree in self.trees]
            return [
                json.loads(subprocess.check_output(command, cwd=session, env=env, timeout=600))
                for env in environments
            ]


def report(name, old, new, form="{:.0%}"):
    return f"{name}: released {form.format(old)}, now {form.format(new)}"


def one_generation(compose, name, messages, questions):
    notes, requests = [result["note"] for result in compose([messages])], requests_in(messages)
    shares = [share_quoted(requests, note) for note in notes]
    print(report(f"{name}, characters", *map(len, notes), "{:,}"))
    if questions:
        texts = {message["id"]: text_of(message) for message in messages}
        evidence = [[texts[id_] for id_ in one["evidence"] if id_ in texts] for one in questions]
        held = (mean(mean(text in note for text in one) for one in evidence if one) for note in notes)
        print(report(f"{name}, evidence held whole", *held))
        print(report(f"{name}, {len(requests)} requests", *shares))
    else:
        yield verdict(report(f"{name}, {len(requests)} requests", *shares), "95%", shares[1] >= 0.95)
    first = [share_quoted(requests[:1], note) for note in notes]
    yield verdict(report(f"{name}, first request", *first), "held", first[1] == 1)


def repeated(messages, number):
    """The same work on another day. Its requests are numbered, so that none passes for a repeat."""
    copy = [message | {"timestamp": message["timestamp"] + number * DAY} for message in messages]
    for message in copy:
        if message["role"] == "user":
            message["content"] = [{"type": "text", "text": f"{text_of(message)} {number}"}]
    return copy


def standing(compose, name, generations, instructions):
    """Ten at a time are said in the first three generations of ten. The last, of coding, nearly fills a note."""
    dice, held = random.Random(0), [0, 0, 0]
    for start in range(0, len(instructions), 10):
        told, batch = [list(one) for one in generations], instructions[start : start + 10]
        for text in batch:
            messages = told[dice.randrange(3)]
            place = dice.choice([place for place, one in enumerate(messages) if one["role"] == "user"][3:])
            messages.insert(place, messages[place] | {"content": [{"type": "text", "text": text}]})
        notes = [result["note"] for result in compose(told)]
        for version, note in enumerate(notes):
            held[version] += sum(text in note for text in batch)
        held[2] += not share_quoted(requests_in(told[0])[:1], notes[1])
    old, new = (count / len(instructions) for count in held[:2])
    figure = report(f"{name}, {len(instructions)} standing instructions after ten generations", old, new)
    return verdict(figure, "90%, and the first request", new >= 0.9 and not held[2])


def speed(compose, coding, behind):
    old, new = compose([repeated(coding, number) for number in range(behind + 1)], repeats=25)
    figure = report(f"composing behind {behind} generations", old["seconds"], new["seconds"], "{:.4f} s")
    if behind:
        print(f"reading all {behind} once, without the cache: {new['first_seconds']:.2f} s")
    ratio = new["seconds"] / old["seconds"]
    return verdict(f"{figure}, {ratio:.2f} times", "1.5", ratio <= 1.5)


async def main():
    if len(sys.argv) < 2 or not (data := Path(sys.argv[1])).joinpath("coding.jsonl").is_file():
        sys.exit("Name a folder that holds coding.jsonl: make bench-continuity DATA=FOLDER")
    wordings = Path(sys.argv[2]) if sys.argv[2:] else HERE / "instructions.txt"
    instructions = list(filter(None, wordings.read_text(encoding="utf-8-sig").splitlines()))
    verdicts, coding = [], lines_of(data / "coding.jsonl")
    with tempfile.TemporaryDirectory(prefix="keeper-bench-") as folder:
        compose = Composers(Path(folder))
        verdicts += one_generation(compose, "coding", coding, [])
        generations = [repeated(coding, number) for number in range(GENERATIONS)]
        verdicts.append(standing(compose, "coding", generations, instructions))
        for questions in sorted(data.glob("chat-*.questions.jsonl")):
            name = questions.name.partition(".")[0]
            chat = lines_of(data / f"{name}.jsonl")
            verdicts += one_generation(compose, name, chat, lines_of(questions))
            size = -(-len(chat) // GENERATIONS)
            generations = [chat[start : start + size] for start in range(0, len(chat), size)]
            verdicts.append(standing(compose, name, [*generations[:-1], coding], instructions))
        verdicts += [speed(compose, coding, behind) for behind in (0, 100)]
    return verdicts


if __name__ == "__main__":
    run(main)
