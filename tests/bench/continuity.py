"""What the note keeps of public conversations. docs/note.md describes the folder."""

import json
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

from keeper_core.transcript.messages import Message
from tests.bench.rig import guard, run, verdict
from tests.lab.notes import Desk, quotes_in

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
    held, quotes = 0, [words.strip() for speaker, words in quotes_in(note) if speaker == "user"]
    for request in requests:
        ends = (request, request) if len(request) <= 400 else (request[:60], request[-30:])
        if found := [one for one in quotes if one.startswith(ends[0]) and one.endswith(ends[1])]:
            quotes.remove(min(found, key=len))
            held += 1
    return held / len(requests)


def share_unquoted(note):
    """The share of a note, up to its list of files, that is the keeper's own wording."""
    quoted = sum(len(words) for _, words in quotes_in(note))
    return 1 - quoted / len(note.partition("\n\n## Files")[0])


async def compose(generations, budget=None):
    """Return the note for the last of these generations, and the CPU time that it took."""
    with tempfile.TemporaryDirectory(prefix="keeper-bench-") as folder:
        desk = Desk(Path(folder))
        desk.tables = {"note": {"budget_chars": budget}}
        *earlier, newest = ([Message(raw) for raw in messages] for messages in generations)
        archives = desk.archive(*earlier) if earlier else ()
        start = time.process_time()
        return await desk.text(newest, earlier=archives), time.process_time() - start


async def keys_held(name, messages, questions):
    """A question counts if the note holds all of its literal keys."""
    for budget in (32_000, 16_000):
        note, _ = await compose([messages], budget)
        held = mean(all(key.lower() in note.lower() for key in question["keys"]) for question in questions)
        structure = share_unquoted(note)
        print(
            f"{name}: the keys of {held:.0%} of the questions in {budget:,} characters, {structure:.0%} unquoted"
        )


async def withdrawals(name, generations, pairs):
    """Each rule is said in the first generation, and withdrawn in the middle of a later one."""
    dice, alone, both = random.Random(0), 0, 0
    for start in range(0, len(pairs), 5):
        told, batch = [list(messages) for messages in generations], pairs[start : start + 5]
        for pair in batch:
            tell(told[0], pair["rule"], dice)
            tell(told[dice.randrange(1, len(told))], pair["withdrawal"], dice)
        note, _ = await compose(told)
        alone += sum(pair["rule"] in note and pair["withdrawal"] not in note for pair in batch)
        both += sum(pair["rule"] in note and pair["withdrawal"] in note for pair in batch)
    return verdict(
        f"{name}: {alone} of {len(pairs)} rules without their withdrawal, {both} with it", "0", not alone
    )


def tell(messages, text, dice):
    """Say `text` before one of the requests, but not among the first three."""
    place = dice.choice([place for place, message in enumerate(messages) if message["role"] == "user"][3:])
    messages.insert(place, messages[place] | {"content": [{"type": "text", "text": text}]})


async def speed(coding):
    once, four = [
        (await compose([[row for day in range(days) for row in repeated(coding, day)]]))[1] for days in (2, 8)
    ]
    return guard(
        f"{once:.2f} s for the coding conversation twice over, and {four / once:.1f} times that for eight",
        "under 0.2 s, and under 5 times",
        once < 0.2 and four < 5 * once,
    )


async def own_wording(coding):
    note, _ = await compose([coding], 32_000)
    share = share_unquoted(note)
    return guard(f"coding: {share:.1%} of the note is not quotation", "12% or less", share <= 0.12)


async def one_generation(name, messages, questions):
    (note, _), requests = await compose([messages]), requests_in(messages)
    share = share_quoted(requests, note)
    held = f"{name}: {share:.0%} of {len(requests)} requests in {len(note):,} characters"
    if questions:
        texts = {message["id"]: text_of(message) for message in messages}
        evidence = [[texts[id_] for id_ in one["evidence"] if id_ in texts] for one in questions]
        print(
            f"{held}, and {mean(mean(text in note for text in one) for one in evidence if one):.0%} of the evidence"
        )
    return [
        bool(questions) or verdict(held, "95%", share >= 0.95),
        verdict(f"{name}: the first request", "held", share_quoted(requests[:1], note) == 1),
    ]


def repeated(messages, number):
    """The same work on another day. Its requests are numbered, so that none passes for a repeat."""
    copy = [message | {"timestamp": message["timestamp"] + number * DAY} for message in messages]
    for message in copy:
        if message["role"] == "user":
            message["content"] = [{"type": "text", "text": f"{text_of(message)} {number}"}]
    return copy


async def standing(name, generations, instructions):
    """Ten at a time are said in the first three generations of ten. The last, of coding, nearly fills a note."""
    dice, held = random.Random(0), 0
    for start in range(0, len(instructions), 10):
        told, batch = [list(one) for one in generations], instructions[start : start + 10]
        for text in batch:
            tell(told[dice.randrange(3)], text, dice)
        note, _ = await compose(told)
        held += sum(text in note for text in batch)
    figure = f"{name}: {held} of {len(instructions)} standing instructions after ten generations"
    return verdict(figure, "90%", held >= 0.9 * len(instructions))


async def main():
    if len(sys.argv) < 2 or not (data := Path(sys.argv[1])).joinpath("coding.jsonl").is_file():
        sys.exit("Name a folder that holds coding.jsonl: make bench-continuity DATA=FOLDER")
    wordings = Path(sys.argv[2]) if sys.argv[2:] else HERE / "instructions.txt"
    instructions = list(filter(None, wordings.read_text(encoding="utf-8-sig").splitlines()))
    coding = lines_of(data / "coding.jsonl")
    verdicts = await one_generation("coding", coding, [])
    generations = [repeated(coding, number) for number in range(GENERATIONS)]
    verdicts.append(await standing("coding", generations, instructions))
    verdicts.append(await speed(coding))
    verdicts.append(await own_wording(coding))
    for keys in sorted(data.glob("*.keys.jsonl")):
        name = keys.name.partition(".")[0]
        await keys_held(name, lines_of(data / f"{name}.jsonl"), lines_of(keys))
    pairs = lines_of(data / "pairs.jsonl") if (data / "pairs.jsonl").exists() else []
    verdicts += [await withdrawals("coding", generations[:8], pairs)] if pairs else []
    for questions in sorted(data.glob("chat-*.questions.jsonl")):
        name = questions.name.partition(".")[0]
        chat = lines_of(data / f"{name}.jsonl")
        verdicts += await one_generation(name, chat, lines_of(questions))
        size = -(-len(chat) // GENERATIONS)
        generations = [chat[start : start + size] for start in range(0, len(chat), size)]
        verdicts.append(await standing(name, [*generations[:-1], coding], instructions))
        verdicts += [await withdrawals(name, generations, pairs)] if pairs else []
    return verdicts


if __name__ == "__main__":
    run(main)
