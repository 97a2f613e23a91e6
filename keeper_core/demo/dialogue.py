"""What the demo's people and agents say to each other.

conversations.txt has their past. The exchanges here go on from it, and `$subject` is whatever a turn is about.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Template

from keeper_core.demo.model import ToolCall

_LAST_LINES = {"pytest": "{0} passed in {1:.1f}s", "psql": "({0} rows)", "./gradlew": "BUILD SUCCESSFUL"}


@dataclass(frozen=True)
class Exchange:
    """A request, the command that the agent runs for it, and its reply."""

    request: str
    command: str
    reply: str

    def about(self, subject: str) -> "Exchange":
        parts = (self.request, self.command, self.reply)
        return Exchange(*(Template(part).safe_substitute(subject=subject) for part in parts))


@dataclass(frozen=True)
class KindOfWork:
    """A kind of work: how its turns go, and what a line of its commands' output looks like."""

    exchanges: tuple[Exchange, ...]
    output_line: str

    def tool_call(self, command: str, chars: int) -> ToolCall:
        """A call with about `chars` of output. It ends in a line that fits the program, as a note quotes that."""
        verb, _, path = command.partition(" ")
        count = chars // len(self.output_line) + 1
        lines = [self.output_line.format(n, n * 37 % 900) for n in range(1, count)]
        output = "\n".join([*lines, _LAST_LINES.get(verb, "finished in {1:.1f} s").format(count, count / 17)])
        if verb in ("write", "edit"):
            return ToolCall(verb, {"path": path}, output)
        return ToolCall("exec", {"command": command}, output)


CODING = KindOfWork(
    (
        Exchange(
            "Walk me through how $subject works today.",
            "rg -n -C8 '$subject' src/",
            "$subject has three callers. Two go through the service layer; the admin script writes directly.",
        ),
        Exchange(
            "The tests for $subject fail on CI but pass here. Why?",
            "pytest -vv -k '$subject'",
            "CI runs in UTC, and the fixture builds its dates in local time. I pinned the zone, and they pass.",
        ),
        Exchange(
            "Make $subject safe to retry.",
            "git log -p -n 12 -S '$subject'",
            "Done. $subject now takes an idempotency key, and a repeat returns the first result.",
        ),
        Exchange(
            "Review the $subject diff before I merge it.",
            "git diff main...HEAD",
            "One real problem: an empty batch skips the commit, so its lock stays held. The rest is naming.",
        ),
        Exchange(
            "Where does $subject spend its time?",
            "make profile TARGET='$subject'",
            "In one query per row. Fetching them in a batch takes $subject from 4.1 s to 0.3 s.",
        ),
    ),
    "tests/integration/test_service.py::test_replays_recorded_request[case-{0}] PASSED in {1} ms",
)
OPERATIONS = KindOfWork(
    (
        Exchange(
            "$subject is alerting again. What do the logs say?",
            "kubectl logs deploy/$subject --since=30m",
            "Timeouts against the database pool, all from one node. I cordoned it, and the errors have stopped.",
        ),
        Exchange(
            "Is it safe to roll $subject out now?",
            "kubectl describe deploy/$subject",
            "Yes. The canary has served 5% of traffic for an hour, and its p99 is within 3 ms of the rest.",
        ),
        Exchange(
            "Check last night's backup of $subject.",
            "restic check --tag $subject",
            "It is complete, and a test restore matches. The volume is 81% full, so it needs pruning this month.",
        ),
    ),
    "level=info msg=request route=/v2/orders/{0} status=200 upstream=pool-a zone=eu-west-1b took={1}ms",
)
ERRANDS = KindOfWork(
    (
        Exchange(
            "What is still open on $subject?",
            "notes search '$subject'",
            "Two things: the quote runs out on Friday, and Sam has not confirmed the date. Shall I remind Sam?",
        ),
        Exchange(
            "Find three options for $subject and compare them.",
            "web search '$subject'",
            "I put a table in your notes. The second costs a little more, but it alone can be cancelled for free.",
        ),
        Exchange(
            "Put $subject in the calendar, some morning next week.",
            "calendar free --next-week",
            "Booked for Tuesday at 9:30, with a reminder the evening before.",
        ),
    ),
    "[{0}] notes/household.md: compared prices and opening hours, read the reviews, saved {1} words",
)
RESEARCH = KindOfWork(
    (
        Exchange(
            "Summarise the recent papers on $subject.",
            "papers search '$subject' --full-text",
            "Nine are relevant. Most report gains on $subject, but only two control for the size of the data.",
        ),
        Exchange(
            "Does the evidence on $subject hold up?",
            "papers citations '$subject'",
            "Partly. The main result was reproduced twice; the claim about long inputs rests on one small run.",
        ),
        Exchange(
            "Draft the section on $subject, with citations.",
            "cat notes/reading/*.md",
            "The draft is in review/draft.md: 640 words and 11 citations. I marked two claims for you to check.",
        ),
    ),
    "Table {0}: held-out accuracy by input length, mean of five seeds, {1} examples in each bucket.",
)
PLANNING_IN_CHINESE = KindOfWork(
    (
        Exchange(
            "帮我整理一下$subject的进展。",
            "notes search '$subject'",
            "$subject已完成七成，剩下两项在等法务确认。",
        ),
        Exchange(
            "$subject还有哪些风险？",
            "tracker list '$subject'",
            "主要风险是审核时间。建议提前一周提交，并准备回滚方案。",
        ),
        Exchange(
            "把$subject的结论写成周报。",
            "cat reports/weekly.md",
            "周报已写好，包括结论、数据和下周的三项安排。",
        ),
    ),
    "任务 {0}：已与设计和测试团队确认验收标准，文档已更新，等待负责人最终审批，相关评论 {1} 条。",
)


@cache
def past_conversations() -> dict[str, list[list[Exchange]]]:
    """Each session's generations, oldest first. A line `= KEY` begins a session, and `---` a generation."""
    sessions: dict[str, list[list[Exchange]]] = {}
    for paragraph in Path(__file__).with_name("conversations.txt").read_text(encoding="utf-8").split("\n\n"):
        if paragraph.startswith("= "):
            generations = sessions[paragraph[2:]] = [[]]
        elif paragraph == "---":
            generations.append([])
        else:
            request, command, reply = paragraph.splitlines()
            generations[-1].append(Exchange(request, command.removeprefix("$ "), reply))
    return sessions


HANDOVER_REPLY = "I have read the note and know where we stand. Ready to carry on."
