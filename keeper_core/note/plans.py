"""Finding the plan that was last agreed, and what has been said of its progress."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from keeper_core.note.conversation import Kind, Quote
from keeper_core.transcript.speech import GUEST

_NUMBERED = re.compile(r"^[\s#*>-]{0,8}(?:(?:step|phase) |第)?(\d{1,2})(?:[.):、步]|\s[-–—])", re.I | re.M)
_CALLED_A_PLAN = re.compile(r"\b(?:plan|roadmap|in this order)\b|计划|方案", re.I)
_STEPS = re.compile(r"\bsteps\b(?! to repro)|(?<!复现)步骤", re.I)
_OFFER = re.compile(
    r"\b(?:I(?:['’]d| would)? (?:propose|suggest)|what I(?:['’]d|['’]ll| would| will) do|shall (?:I|we)"
    r"|should I|want me to)\b|\b(?:ok|okay|good|right|agreed?)\?\s*$|我建议|可以吗",
    re.I,
)
_REPORT = re.compile(r"\b(?:done|completed|finished|so far|summary|I (?:did|have|changed))\b|已完成", re.I)
_GO_AHEAD = re.compile(
    r"\b(?:go ahead|go for it|do it|do that|do so|let'?s (?:go|do|start)|proceed|approved?|agreed|lgtm|ship it"
    r"|(?:sounds|looks) (?:good|great|right|fine|like a plan)|(?:good|great) plan|start with|get started"
    r"|works for me|make it so)\b|开始吧|就这么|按这个|同意|去做|执行",
    re.I,
)
_YES = re.compile(
    r"\W*(?:(?:yes|yep|yeah|ok|okay|alright|sure|good|great|perfect|fine|go|start|(?:please )?continue)\b"
    r"|好|可以|行|对|👍|✅)",
    re.I,
)
_REFUSAL = re.compile(
    r"\W*(?:no(?! problem| worries| need)|(?:don'?t|do not)(?! wait| ask)|not yet|wait|hold off)\b|不要|先别|不行",
    re.I,
)
PROGRESS = re.compile(r"\b(?:steps?|phases?|items?) #?\d|\b\d{1,2} of \d{1,2}\b|第.{1,5}步|步骤 ?\d", re.I)
_FEWEST_STEPS, _REPLIES_AWAITED, _OPENING_CHARS = 3, 3, 200


class AgreedPlan(NamedTuple):
    """The places of two messages in a conversation. They are one where the user has laid the plan down."""

    plan: int
    go_ahead: int


def agreed_plan(conversation: Sequence[Quote]) -> AgreedPlan | None:
    """Find the newest numbered list that the user has given as a plan, or has said yes to."""
    replies: list[int] = []  # the owner's later requests, the nearest last
    for index in reversed(range(len(conversation))):
        said = conversation[index]
        is_owners = said.kind is Kind.REQUEST and not said.speaker.startswith(GUEST)
        if (is_owners or said.kind in (Kind.ANSWER, Kind.WORK)) and _is_numbered(said.text):
            if is_owners and (_CALLED_A_PLAN.search(said.text) or _STEPS.search(said.text)):
                return AgreedPlan(index, index)
            for distance, reply in enumerate(reversed(replies[-_REPLIES_AWAITED:]) if not is_owners else ()):
                if _agrees(said.text, conversation[reply].text[:_OPENING_CHARS], is_next=not distance):
                    return AgreedPlan(index, reply)
        if is_owners:
            replies.append(index)
    return None


def _agrees(listed: str, reply: str, *, is_next: bool) -> bool:
    """Whether a reply says yes to the agent's list. One that is not offered as a plan may be a report, or advice."""
    if _REFUSAL.match(reply):
        return False
    if _CALLED_A_PLAN.search(listed) or _OFFER.search(listed):
        return bool(_GO_AHEAD.search(reply) or _YES.match(reply))
    is_report = _REPORT.search(_NUMBERED.split(listed, maxsplit=1)[0])
    return bool(_GO_AHEAD.search(reply) and (is_next or _STEPS.search(listed)) and not is_report)


def _is_numbered(text: str) -> bool:
    return {str(number) for number in range(1, _FEWEST_STEPS + 1)} <= set(_NUMBERED.findall(text))
