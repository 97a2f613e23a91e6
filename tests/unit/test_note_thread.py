"""The thread, what outlives a generation, and the default budget."""

from dataclasses import replace

import pytest

from keeper_core.config import Rules
from keeper_core.gateway.markers import BRIEF_REQUEST, FLUSH_OPENING
from keeper_core.gateway.messages import Message
from keeper_core.gateway.sessions import Session
from keeper_core.note import amend
from keeper_core.note.conversation import Kind, RequestFate
from keeper_core.note.model import Shown
from keeper_core.state.archive import LASTING
from tests.lab.notes import KEY, Desk, answered, asked, injected, quotes_in, used, words_in

GOAL = "We are moving the billing service to a new database by May"
RULE = "invoices go to the Lisbon office, never by email"


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def work(count, start=0, answer=600):
    return [
        message
        for n in range(start, start + count)
        for message in (
            asked(f"Fix test {n} of module m{n}x"),
            answered(f"Fixed {n}. " + "so " * (answer // 3)),
        )
    ]


def archived(desk, generations):
    return tuple(reversed([desk.archive(f"{number:04}", one) for number, one in enumerate(generations)]))


async def test_answers_shrink_before_a_request_is_dropped(desk):
    messages = work(70, answer=3000)
    note = await desk.note(messages)
    assert words_in(note.text)[::2] == [message.text for message in messages[::2]]
    assert words_in(note.text)[-1] == messages[-1].text.rstrip()
    assert note.coverage == "70 of 70 requests, 69 answers shortened"
    assert 31_000 < len(note.text) <= 32_000


async def test_a_correction_in_mid_turn_is_a_request_and_findings_outlast_announcements(desk):
    looking = used("exec", saying="Let me look at the index of the orders table.")
    finding = used("exec", saying="The index on orders.day is missing. Let me add it:")
    messages = [asked("Speed it up"), *looking, *finding, *looking, answered("Added.")]
    messages += [
        asked("Deploy"),
        *used("exec", saying="To production."),
        asked("No, staging"),
        answered("Done."),
    ]
    assert words_in(await desk.text(messages)) == [
        *("Speed it up", "The index on orders.day is missing.", "Added."),
        *("Deploy", "To production.", "No, staging", "Done."),
    ]


async def test_a_pasted_log_takes_little_room_and_what_is_left_out_is_counted(desk):
    log = "It fails:\n" + "".join(f"worker {n} lost its lease\n" for n in range(3700)) + "Why?"
    note = await desk.note([*work(150), asked(log), *work(149, 150)])
    (quoted,) = (words for words in words_in(note.text) if words.startswith("It fails"))
    head, gap, tail = quoted.partition(next(line for line in quoted.split("\n") if "characters cut" in line))
    assert (len(quoted) <= 800, tail[-4:]) == (True, "Why?")
    assert gap == f"[… {len(log) - len(head + tail) + 2:,} characters cut …]"
    assert note.coverage.startswith("300 of 300 requests")
    assert f"cut for room: {note.count(Kind.ANSWER, Shown.LEFT_OUT)} answers" in note.text


async def test_a_full_thread_keeps_the_first_request_and_the_instructions_that_it_drops(desk):
    spec = "Some background. " * 200 + "Never restart the primary. " + "More of it. " * 900
    note = await desk.note([asked(GOAL), asked(RULE), asked(spec), *work(900, answer=9)])
    assert words_in(note.text)[:3] == [GOAL, RULE, "Never restart the primary."]
    assert note.count(Kind.REQUEST, Shown.LEFT_OUT) > 300


@pytest.mark.parametrize(
    ("rule", "later"),
    [
        (RULE, "email is fine now"),
        (RULE, "send the invoices to Porto"),
        ("from now on answer in German", "English again, please"),
        ("ok, why did that fail? also never push to main", "you can push there again"),
        ("never push to main", "you can push there again"),
        ("以后都用中文", "还是说英文吧"),
    ],
)
async def test_an_instruction_and_the_later_word_on_it_last_ten_generations(desk, rule, later):
    desk.tables = {"note": {"budget_chars": 6000}}
    generations = [work(30, 30 * number, answer=9) for number in range(10)]
    generations[0][:0] = [asked(GOAL), asked(rule)]
    generations[3].insert(4, asked(later))
    words = words_in(await desk.text(generations.pop(), earlier=archived(desk, generations)))
    assert [one for one in words if one in (GOAL, rule, later)] == [GOAL, rule, later]


async def test_the_agents_promise_marks_an_instruction_that_has_no_sign_of_its_own(desk):
    desk.tables = {"note": {"recent_messages": 2}}
    told = [
        asked(GOAL),
        asked("Oxford commas"),
        answered("Noted, will do."),
        asked("Blue header"),
        answered("Done"),
    ]
    words = words_in(await desk.text(work(2), earlier=archived(desk, [told])))
    assert ("Oxford commas" in words, "Blue header" in words) == (True, False)


async def test_an_older_instruction_names_its_speaker_and_is_masked(desk):
    told = [asked("Always use token=" + "hunter2" * 2, senderIsOwner=False, senderName="Bo")]
    assert quotes_in(await desk.text(work(9), earlier=archived(desk, [told])))[0] == (
        "participant, not the owner, named Bo; first request",
        "Always use token=[masked:named-secret]",
    )


async def test_the_cache_changes_nothing_and_serves_only_its_own_line_of_archives(desk):
    earlier = archived(desk, [[asked(GOAL), asked(RULE)], work(9), [asked("email is fine now")], work(9, 9)])
    cache = earlier[0].parent.with_name(LASTING)

    async def note(*transcripts, **changes):
        return await desk.text(work(9, 50), earlier=transcripts, **changes)

    uncached = await note(*earlier, is_rehearsal=True)
    assert not cache.exists()
    await note(*earlier[2:])
    assert [await note(*earlier), await note(*earlier)] == [uncached] * 2
    assert RULE in cache.read_text()
    assert RULE not in await note(*earlier[:2])
    cache.write_text("{")
    assert await note(*earlier) == uncached


@pytest.mark.parametrize("reply", [[injected("Thinking level set to high.")], []])
async def test_the_gateways_commands_are_no_requests_but_a_skills_is(desk, reply):
    commands = [one for text in ("/status", "/think high", "/compact") for one in (asked(text), *reply)]
    text = await desk.text([asked("/deploy staging"), answered("Deployed."), *commands])
    assert quotes_in(text) == [("user; LAST REQUEST", "/deploy staging"), ("you; last answer", "Deployed.")]
    assert RequestFate.ANSWERED.value in text


async def test_compactions_hide_nothing_and_pass_for_nobodys_words(desk):
    row = Message({"role": "system", "content": "Compaction", "__openclaw": {"kind": "compaction"}})
    summary = asked("The conversation history before this point was compacted into the following summary: x")
    messages = [asked(GOAL), row, asked("Go on"), row, summary, asked("Finish")]
    assert words_in(await desk.text(messages)) == [GOAL, "Go on", "Finish"]


@pytest.mark.parametrize(
    ("key", "is_owner", "asking", "is_quoted"),
    [
        (KEY, True, None, True),
        (KEY, False, None, False),
        ("agent:main:telegram:group:-100", True, None, False),
        ("agent:main:discord:channel:7", True, "agent:main:*", False),
        ("agent:main:discord:channel:7", True, "agent:main:discord:channel:7", True),
    ],
)
async def test_memory_stays_out_of_a_group_unless_it_is_asked_for(desk, key, is_owner, asking, is_quoted):
    desk.answers["memory.search"] = {"results": [{"path": "m.md", "startLine": 1, "snippet": "My diagnosis"}]}
    desk.tables = {"sessions": {asking: {"query": "plans"}} if asking else {}}
    status = replace(desk.occasion.status, session=Session(key))
    assert (
        "My diagnosis" in await desk.text([asked("Hi", senderIsOwner=is_owner)], status=status)
    ) == is_quoted


@pytest.mark.parametrize(
    ("word", "threshold", "explicit", "budget"),
    [
        ("word ", 235_000, None, 32_000),
        ("word ", 40_000, None, 16_000),
        ("word ", 5_000, None, 4_000),
        ("word ", 5_000, 50_000, 50_000),
        ("汉字", 235_000, 20_000, 20_000),
        ("汉字", 5_000, None, 4_000),
    ],
)
async def test_the_budget_follows_the_threshold_unless_it_is_set(desk, word, threshold, explicit, budget):
    desk.tables = {"note": {"budget_chars": explicit}}
    messages = [one for n in range(30) for one in (asked(f"Task {n}"), answered(word * 900))]
    note = await desk.note(messages, rollover_tokens=threshold)
    assert 0.9 * budget < len(note.text) <= note.budget == budget


async def test_chinese_counts_by_its_tokens(desk):
    text = await desk.text([one for n in range(30) for one in (asked(f"任务 {n}"), answered("汉" * 2000))])
    assert 6_000 < text.count("汉") < 8_000
    assert text.count("任务") == 30


async def test_the_brief_is_the_agents_own_and_has_a_fixed_share(desk):
    messages = [*work(1), asked(f"{FLUSH_OPENING}\n{BRIEF_REQUEST}"), answered("Goal: " + "much " * 9000)]
    source, words = quotes_in(await desk.text(messages, rules=Rules(brief=True)))[-1]
    assert (source, words[:5]) == ("you; brief", "Goal:")
    assert 4_000 < len(words) < 0.15 * 32_000
    assert "Goal:" not in await desk.text(messages)


async def test_late_news_displaces_the_oldest_messages_and_not_the_last_exchange(desk):
    text = await desk.text(work(70))
    words = words_in(amend(text, caught=[asked("Stop! " * 200)], budget=len(text)))
    assert (words[0][:5], words[-60:]) == ("Stop!", words_in(text)[-60:])
    assert words_in(text)[1] not in words
