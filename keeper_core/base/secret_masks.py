"""Credentials are masked by their shape or by the name before them. Hashes, ids and paths are left alone.

Each pattern begins with a literal or at the start of a word, and a failed attempt reads a bounded stretch,
so the time is linear in the text. Only the group `secret` is replaced, and it ends its match.
"""

import re
from functools import partial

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
        r"(?:hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/"
        r"|weixin\.qq\.com/cgi-bin/webhook/send\?key=|/open-apis/bot/v2/hook/)(?P<secret>[\w/-]{30,})",  # WeCom, Feishu
        re.A,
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
_ANY_SECRET = rf"(?:{_SECRET_NAME}|pass|pwd|passcode|pin|credentials?)"
_VALUE = rf"""{_NOT_A_REFERENCE}(?P<secret>(?<=")[^"\n]{{1,200}}(?=")|(?<=')[^'\n]{{1,200}}(?=')|[^\s"'`]{{1,200}})"""
_ON_THE_LINE = r"(?: [^\n|;&]{0,200}?)?"
# What follows "the password is" when it is not the password.
_NO_PASSWORD = (
    r"(?:[a-z]+(?:ed|ing|ly|ble)|wrong|right|(?:in)?correct|(?:in)?valid|weak|strong|long|short|empty|blank|set|safe"
    r"|secure|fine|ok|okay|good|bad|the|an?|in|on|at|not|no|too|so|my|your|our|there|here|this|that|it|what|same|gone"
    r"|lost|known|unknown|optional|hidden|plain(?:text)?|secret|private|different|new|old|now|again|reset|ready|missing|null|none)\b"
)
_CHINESE_PASSWORD = r"(?:密[码碼]|口令|(?:授[权權]|安全|(?i:pin) ?)[码碼])"
_CHINESE_KEY = r"(?:[密秘私金][钥鑰]|令牌|[权權]杖|(?i:token|api ?key|secret))"
_CHINESE_IS = r"(?:(?:[就还還也都现現在已经經应應该該好像大概改换換了]|[设設][置定]?|重置){0,4}[是为為成]了?)"
_CHINESE_LEAD = r"""[：:=＝|* \u3000\r\n"'`“‘「『【]{0,5}"""
# The name of a method, a file, a date or a figure with its unit says something about a secret, and is none.
_ABOUT_A_SECRET = (
    r"(?i:(?:aes|rsa|sha|md|oauth|jwt|base|bcrypt|hmac|ed)(?:-?\d[\d.]{0,4})?(?![!-~])|https?:)"
    r"|[\w./-]{1,100}/[\w-]{1,60}\.[a-z]{2,4}(?![!-~])|\d{4}-\d\d-\d\d(?![!-~])"
    r"|[\d-]{1,5}(?:[位个個年月天次字秒]|分[钟鐘]|小[时時])"
)
_CHINESE_VALUE = rf"{_NOT_A_REFERENCE}(?!{_ABOUT_A_SECRET})(?P<secret>[!#-_a-~]{{3,200}}[!#-&(-)+-_a-~])"
# These would also take a program's source for a secret, so the scan of this repository does without them.
_IN_CONVERSATION: list[tuple[str, re.Pattern[str]]] = [
    (kind, re.compile(pattern, re.A))
    for kind, pattern in [
        (
            "password",
            rf"""(?i:passw(?:or)?d|passphrase|passcode)\\?["']? ?[=:] ?\\?["']{_NOT_A_REFERENCE}(?P<secret>[^"'\n\\]{{4,200}})""",
        ),
        (
            "password",
            rf"""(?i:(?<![a-z]){_ANY_SECRET})["']: ?["']{_NOT_A_REFERENCE}(?P<secret>[^"'\n]{{4,200}})""",
        ),
        (
            "password",
            rf"""(?:(?<![A-Z])(?:PASS|PASSPHRASE|SECRET|TOKEN)|[A-Z]_(?:PWD|PW|PIN)|(?:API|SECRET|ACCESS|PRIVATE)_?KEY)=["']?(?![01]\b|true|false){_VALUE}""",
        ),
        ("password", rf"""\b(?:mysql|mariadb)[a-z-]{{0,8}}{_ON_THE_LINE} -p["']?{_VALUE}"""),
        (
            "password",
            rf"""\b(?:sshpass{_ON_THE_LINE} -p ?|redis-cli{_ON_THE_LINE} -a |(?:docker|podman) login{_ON_THE_LINE} -p )["']?{_VALUE}""",
        ),
        ("password", rf"""--(?:password|passphrase)(?:=| (?!-))["']?{_VALUE}"""),
        (
            "password",
            rf"""\bcurl(?: (?:[^\n|;]|(?<=\\)\n){{0,400}}?)? (?:-[a-zA-Z]{{0,4}}u ?|--user[ =])["']?[^\s:"']{{0,100}}:{_NOT_A_REFERENCE}(?P<secret>[^\s"']{{1,200}})""",
        ),
        (
            "password",
            r"(?i:\b(?:password|passphrase|passcode|(?-i:PIN)|pin code)(?: (?:for|of|to|on|at|in|from) [\w .'@-]{1,40}?)?(?: (?:is|was)(?: now)?:?|:) )"
            rf"""["'`]?{_NOT_A_REFERENCE}(?!(?i:{_NO_PASSWORD}))"""
            r"""(?P<secret>(?<=["'`])[^"'`\n]{3,100}(?=["'`])|(?=[A-Za-z]{0,60}(?:[\d@#$%^&*_+=]|[a-z][A-Z]))[^\s"'`]{3,100}(?<![.,;])|[A-Za-z-]{4,60}(?=[.!,]?(?:\n|$)|[.!] ))""",
        ),
        (
            "password",
            rf"(?:{_CHINESE_PASSWORD} ?(?:{_CHINESE_IS}|[：:=＝])|(?i:password) ?{_CHINESE_IS}){_CHINESE_LEAD}{_CHINESE_VALUE}",
        ),
        ("password", rf"{_CHINESE_PASSWORD}{_CHINESE_LEAD}(?=[!-/:-~]{{0,60}}\d){_CHINESE_VALUE}"),
        ("password", rf"[验驗][证證][码碼]{_CHINESE_IS}?{_CHINESE_LEAD}(?P<secret>\d{{4,8}})(?![!-~位个個])"),
        (
            "password",  # a model's tokens go by the same name, so a key is long, and mixes letters and digits
            rf"{_CHINESE_KEY}(?:(?<![a-zA-Z])(?=[!-~]{{8}})| ?(?:{_CHINESE_IS}|：)|(?<![a-zA-Z]) ?[:=]){_CHINESE_LEAD}"
            rf"(?=[!-~]{{8}})(?=[!-/:-~]{{0,60}}\d)(?=[!-@]{{0,60}}[A-Za-z]){_CHINESE_VALUE}",
        ),
        ("cookie", rf"""(?i:\bcookie): {_NOT_A_REFERENCE}(?P<secret>[\w.-]{{1,60}}=[^\n"']{{8,2000}})"""),
        (
            "card",
            r"(?<![\w.-])(?P<secret>6[02]\d\d(?:[ -]?\d{4}){3}[ -]?\d{3}|(?:4\d|5[1-5]|2[2-7]|6[025])\d\d(?:[ -]?\d{4}){3}|3[47]\d\d[ -]?\d{6}[ -]?\d{5})(?![\w-]|\.\d)",
        ),
    ]
]
# The patterns are slow, and cannot match a text whose lower case lacks the sign of their kind.
_SIGNS = {
    "api-key": re.compile(r"[_.:-][\w.-]{8}|aiza|akia|asia", re.A),
    "jwt": re.compile("eyj"),
    "bearer-token": re.compile("bearer|authorization"),
    "password": re.compile(
        r"pass|pw|\bpin|_pin|secret|token|key|credential|[密码碼钥鑰]|口令|令牌|杖| -[a-z]{0,4}[pau]|--user"
    ),
    "named-secret": re.compile("key|secret|token|pass|密"),
    "cookie": re.compile("cookie:"),
    "card": re.compile(r"\d{4}"),
}
# A quoted password is tried first, as it may hold spaces.
_IN_ORDER = [_IN_CONVERSATION[0], *PATTERNS.items(), *_IN_CONVERSATION[1:]]
MASK = re.compile(rf"\[masked:(?:{'|'.join(dict(_IN_ORDER))})\]")


def mask(text: str) -> tuple[str, int]:
    """The text with `[masked:KIND]` in place of each credential, and how many there were."""
    lowered, before = text.lower(), text.count("[masked:")
    absent = {kind for kind, sign in _SIGNS.items() if not sign.search(lowered)}
    for kind, pattern in _IN_ORDER:
        if kind not in absent:
            text = pattern.sub(partial(_masked, kind), text)
    return text, text.count("[masked:") - before


def _masked(kind: str, found: re.Match[str]) -> str:
    if "[masked:" in found["secret"] or (kind == "card" and not _is_card_number(found["secret"])):
        return found[0]
    return f"{found.string[found.start() : found.start('secret')]}[masked:{kind}]"


def _is_card_number(number: str) -> bool:
    """Luhn's check, which nine in ten other numbers fail."""
    digits = [int(sign) for sign in reversed(number) if sign.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
