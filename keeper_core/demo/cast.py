"""The demo's agents, models, sessions and memories. The models and their prices are made up."""

from dataclasses import dataclass, field

from keeper_core.demo import dialogue
from keeper_core.demo.dialogue import Exchange, KindOfWork
from keeper_core.demo.protocol import Json, milliseconds

MINUTE, HOUR, DAY = 60, 3_600, 86_400

CONFIG = """\
state_dir = "state"

[gateway]
url = "{url}"
name = "demo"

[thresholds]
min_idle_seconds = 30

[memory]
provider = "openclaw"

[budget]
daily = 150
monthly = 1500

[sessions."agent:main:billing-migration"]
query = "billing migration decisions"

[sessions."agent:main:project-*"]

[sessions."agent:main:telegram:group:*"]
announce = true

[sessions."agent:ops:incident-review"]
"""


def _priced(window: int, fresh: float, output: float, tier: int | None = None) -> Json:
    """Above `tier` tokens, input costs double and output half as much again."""
    base = {"input": fresh, "output": output, "cacheRead": fresh / 10, "cacheWrite": 0}
    if tier is None:
        return {"contextWindow": window, "cost": base}
    dear = {"input": fresh * 2, "output": output * 1.5, "cacheRead": fresh / 5, "cacheWrite": 0}
    bands = [{**base, "range": [0, tier + 1]}, {**dear, "range": [tier + 1]}]
    return {"contextWindow": window, "cost": {**base, "tieredPricing": bands}}


MODELS = {
    "demo/standard": _priced(1_050_000, 2.5, 15, tier=272_000),
    "demo/large": _priced(1_050_000, 5, 30, tier=272_000),
    "demo/pro": _priced(1_050_000, 30, 180, tier=272_000),
    "demo/mini": _priced(200_000, 0.75, 4.5),
}
AGENTS = {"main": "demo/standard", "ops": "demo/standard", "research": "demo/mini"}

_FILES = {"AGENTS.md": 14_800, "MEMORY.md": 6_400, "SOUL.md": 1_700, "USER.md": 900}
_SKILLS = {"github": 620, "weather": 410, "calendar": 570}
_TOOLS = {"browser": 4_300, "message": 3_900, "cron": 3_300, "exec": 1_700, "edit": 800, "read": 600}
PROMPT_REPORT: Json = {  # 14,000 tokens in all
    "systemPrompt": {"chars": 41_400},
    "injectedWorkspaceFiles": [{"name": name, "injectedChars": chars} for name, chars in _FILES.items()],
    "skills": {
        "promptChars": 2_100,
        "entries": [{"name": name, "blockChars": chars} for name, chars in _SKILLS.items()],
    },
    "tools": {"entries": [{"name": name, "schemaChars": chars} for name, chars in _TOOLS.items()]},
}


def plan(now: float) -> Json:
    """A subscription, as its provider would report it."""
    windows = [("5h", 64, 2 * HOUR + 10 * MINUTE), ("Week", 83, 2 * DAY + 5 * HOUR)]
    return {
        "provider": "demo",
        "plan": "Max",
        "windows": [
            {"label": label, "usedPercent": used, "resetAt": milliseconds(now + left)}
            for label, used, left in windows
        ],
    }


@dataclass(frozen=True)
class Storyline:
    """One session: how it stands at the start, and how it goes on. `age` and `idle` are in seconds."""

    key: str
    label: str
    work: KindOfWork
    subjects: tuple[str, ...]
    tokens: int
    age: float
    idle: float
    pause: float | None = None  # seconds between turns; None stays quiet until it is rolled over
    model: str | None = None
    fields: Json = field(default_factory=dict)
    earlier: tuple[float, ...] = ()  # how long each of its earlier generations lasted
    card: Json | None = None
    subagent: str = ""
    reports_usage: bool = True
    count_is_stale: bool = False
    cold_turns: int = 0  # its last ones, each after a pause that the cache does not outlast
    has_heartbeats: bool = False
    loops_in: int | None = None  # the live turn that repeats a failing command

    def exchange(self, turn: int) -> Exchange:
        exchanges = self.work.exchanges
        return exchanges[turn % len(exchanges)].about(self.subjects[turn % len(self.subjects)])


_BILLING_STEPS = {
    "Write to both databases": "completed",
    "Backfill old invoices": "in_progress",
    "Replay a day of webhooks against staging": "pending",
    "Switch reads to the new service": "pending",
}
STORYLINES = (
    Storyline(
        "agent:main:billing-migration",
        "Billing migration",
        dialogue.CODING,
        ("invoice_export", "proration", "tax_rates", "dunning", "webhook_intake", "credit_notes", "refunds"),
        tokens=241_000,
        age=2 * DAY + 4 * HOUR,
        idle=14 * MINUTE,
        model="demo/large",
        fields={
            "thinkingLevel": "high",
            "fastMode": True,
            "goal": {"objective": "Move billing to its own service by Thursday", "status": "active"},
        },
        earlier=(2 * DAY + 3 * HOUR, 2 * DAY + HOUR),
        cold_turns=7,
        card={"steps": [{"step": step, "status": status} for step, status in _BILLING_STEPS.items()]},
    ),
    Storyline(
        "agent:main:main",
        "",
        dialogue.ERRANDS,
        ("the car service", "the tax return", "a new desk", "the dentist"),
        tokens=88_400,
        age=23 * DAY + 7 * HOUR,
        idle=3 * MINUTE,
        pause=25,
        has_heartbeats=True,
    ),
    Storyline(
        "agent:main:project-search",
        "Search rewrite",
        dialogue.CODING,
        ("query_parser", "ranking", "reindex_job", "synonyms", "autocomplete", "facets"),
        tokens=226_500,
        age=3 * DAY + 2 * HOUR,
        earlier=(3 * DAY,),
        idle=20,
        pause=42,
        fields={"thinkingLevel": "medium"},
    ),
    Storyline(
        "agent:main:project-mobile",
        "Mobile app 🚀",
        dialogue.CODING,
        ("offline_sync", "push_tokens", "login_flow", "image_cache"),
        tokens=178_200,
        age=DAY + 9 * HOUR,
        earlier=(4 * DAY,),
        idle=8,
        pause=12,
        loops_in=2,
    ),
    Storyline(
        "agent:main:launch-plan",
        "产品发布计划",
        dialogue.PLANNING_IN_CHINESE,
        ("新版上线", "定价方案", "用户调研", "渠道合作"),
        tokens=132_700,
        age=9 * DAY + 5 * HOUR,
        idle=47 * MINUTE,
        pause=70,
    ),
    Storyline(
        "agent:main:telegram:group:-1001234567890",
        "",
        dialogue.ERRANDS,
        ("the Lisbon trip", "Mia's birthday", "the boiler repair", "swimming lessons"),
        tokens=71_900,
        age=52 * DAY + 3 * HOUR,
        idle=2 * HOUR,
        pause=55,
        fields={
            "displayName": "Family (Telegram)",
            "deliveryContext": {"channel": "telegram", "to": "-1001234567890", "accountId": "default"},
        },
    ),
    Storyline(
        "agent:main:contract-review",
        "Contract review",
        dialogue.ERRANDS,
        ("the office lease", "the hosting contract"),
        tokens=296_300,
        age=31 * DAY + 6 * HOUR,
        idle=5 * HOUR,
        model="demo/pro",  # chosen for one hard question, and then forgotten
    ),
    Storyline(
        "agent:ops:incident-review",
        "Incident review",
        dialogue.OPERATIONS,
        ("checkout", "orders-api", "edge-proxy", "mailer"),
        tokens=238_600,
        age=DAY + 20 * HOUR,
        idle=4 * MINUTE,
        subagent="Build a timeline of Tuesday's outage from the logs",
    ),
    Storyline(
        "agent:ops:cron:nightly-checks",
        "Cron: nightly checks",
        dialogue.OPERATIONS,
        ("postgres", "object-store"),
        tokens=34_100,
        age=18 * DAY,
        idle=9 * HOUR,
    ),
    Storyline(
        "agent:research:literature",
        "Literature review",
        dialogue.RESEARCH,
        ("retrieval", "long contexts", "distillation", "calibration"),
        tokens=118_900,
        age=15 * DAY + 11 * HOUR,
        idle=2 * DAY + HOUR,
        count_is_stale=True,
    ),
    Storyline(
        "agent:research:scratch",
        "Scratch",
        dialogue.RESEARCH,
        ("tokenisers", "sampling"),
        tokens=26_000,
        age=5 * HOUR,
        idle=95 * MINUTE,
        reports_usage=False,
    ),
)

MEMORIES = {
    "memory/billing.md": "Billing migration decisions: invoice numbers never change, and the old tables stay "
    "readable for 90 days after the switch.",
    "memory/people.md": "Priya in finance signs off on every billing change. She is away on Fridays.",
    "memory/search.md": "Search rewrite: keep the old ranking behind a flag until click-through is level.",
    "memory/mobile.md": "Mobile app: offline edits win over the server's, except for prices.",
    "memory/incidents.md": "An incident review names causes and not people, and is due within five days.",
    "memory/family.md": "Family trip to Lisbon: no flights before 9:00, and Mia needs a new passport.",
}
CRON_JOBS = (
    {
        "id": "nightly-checks",
        "name": "Nightly checks",
        "enabled": True,
        "schedule": {"kind": "cron", "expr": "0 3 * * *"},
        "payload": {"kind": "agentTurn", "message": "Check the backups and the disks."},
        "sessionKey": "agent:ops:cron:nightly-checks",
    },
    {
        "id": "reconcile",
        "name": "Reconcile yesterday's invoices",
        "enabled": True,
        "schedule": {"kind": "cron", "expr": "30 6 * * 1-5"},
        "payload": {"kind": "agentTurn", "message": "Compare both databases, and report any difference."},
        "sessionKey": "agent:main:billing-migration",
    },
)
