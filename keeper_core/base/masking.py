"""Credentials are masked by their shape or by the name before them. Hashes, ids and paths are left alone.

Each pattern begins with a literal or at the start of a word, and a failed attempt reads a bounded stretch,
so the time is linear in the text. Only the group `secret` is replaced, and it ends its match.
"""

import re

# An encoded line break or space, as in JSON or a URL, ends a word too.
_WORD_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_PROVIDER_KEYS = (
    r"sk-(?=[\w-]{0,80}[A-Z\d])(?![a-z]+-[a-z]+-[a-z]+-)[\w-]{20,}",  # OpenAI, Anthropic, OpenRouter, DeepSeek
    r"[sr]k_(?:live|test)_\w{16,}|whsec_\w{24,}",  # Stripe
    r"gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}",
    r"xox[abeprs]-[\w-]{10,}|xapp-\d-[\w-]{10,}",  # Slack
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS
    r"(?:hf|gsk|npm|r8|ntn|dop_v1|nmem)_[A-Za-z0-9]{30,}|(?:xai|pplx)-[A-Za-z0-9]{30,}",
    r"(?:pypi-AgE|nvapi-|tvly-|tskey-)[\w-]{24,}|SG\.[\w-]{22}\.[\w-]{43}",
    r"(?:bot)?\d{8,10}:AA[\w-]{30,}",  # Telegram
    r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",  # Discord
)
_SECRET_NAME = (
    r"(?:api[_-]?key|(?:secret|access|private)[_-]?key|secret|token|passw(?:or)?d|passphrase|密码|密钥)"
)
# A variable, a path, a call, a placeholder or an earlier mask says where a secret is, not what it is.
_NOT_A_REFERENCE = r"(?![$<{\[(*%~]|\.{0,2}/[a-z.]{1,40}/|[\w.]{1,60}[(\[]|process\.env\.)"

PATTERNS: dict[str, re.Pattern[str]] = {
    "private-key": re.compile(
        r"(?P<secret>-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:[\s>]|\\[rn]){0,40}(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{1,80}))+"
        r"(?:[\sA-Za-z0-9+/=\\>]{0,80}-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----)?)"
    ),
    "url-password": re.compile(r"://[^\s/:@\[]{0,200}:(?![$<{\[*])(?P<secret>[^\s/\"]{1,200})(?=@[\w\[])"),
    "webhook": re.compile(
        r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]{30,})", re.A
    ),
    "api-key": re.compile(rf"{_WORD_START}(?P<secret>{'|'.join(_PROVIDER_KEYS)})", re.A),
    "jwt": re.compile(rf"{_WORD_START}(?P<secret>eyJ[\w-]{{8,}}\.eyJ[\w-]{{8,}}\.[\w-]*)", re.A),
    "bearer-token": re.compile(
        r"(?:authorization[\"']?: {0,4}[\"']?(?:bearer|basic|token) {1,4}|bearer {1,4}(?=[a-z._~+/-]{0,60}\d))"
        r"(?P<secret>[\w.~+/-]{8,}=*)",
        re.A | re.I,
    ),
    "password": re.compile(  # quoted, or set in an environment, it needs no digit to tell it from prose
        r"""(?:(?i:passw(?:or)?d|passphrase)["']? ?[=:] ?["']|PASSW(?:OR)?D=)"""
        rf"""{_NOT_A_REFERENCE}(?P<secret>[^\s"'`]{{4,}})"""
    ),
    "named-secret": re.compile(
        rf"(?:{_SECRET_NAME}\\?[\"'`*]{{0,2}} {{0,4}}[=:：]|--{_SECRET_NAME} ) {{0,4}}\\?[\"'`]?{_NOT_A_REFERENCE}"
        r"(?=[!#-&*+\-./:=?-Z^_a-z~]{0,60}\d)(?P<secret>[!#-%*+\-./0-:=?-Z^_a-z~]{8,})",
        re.A | re.I,
    ),
}
# These patterns are slow, and cannot match a text whose lower case lacks the sign.
_SIGNS = {
    "api-key": re.compile(r"[_.:-][\w.-]{8}|aiza|akia|asia", re.A),
    "jwt": re.compile("eyj"),
    "bearer-token": re.compile("bearer|authorization"),
    "password": re.compile("pass"),
    "named-secret": re.compile("key|secret|token|pass|密"),
}
MASK = re.compile(rf"\[masked:(?:{'|'.join(PATTERNS)})\]")


def mask(text: str) -> tuple[str, int]:
    """The text with `[masked:KIND]` in place of each credential, and how many there were."""
    total, lowered = 0, text.lower()
    for kind, pattern in PATTERNS.items():
        if kind not in _SIGNS or _SIGNS[kind].search(lowered):
            text, count = _replace(pattern, text, f"[masked:{kind}]")
            total += count
    return text, total


def _replace(pattern: re.Pattern[str], text: str, placeholder: str) -> tuple[str, int]:
    return pattern.subn(lambda found: text[found.start() : found.start("secret")] + placeholder, text)
