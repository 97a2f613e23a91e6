"""What a sentence names. Terms measure how much it tells, and find later words on the same matter."""

import re
from functools import lru_cache

SPECIFIC = "#"  # begins a term that is a number, a name, a path or an identifier
_TOKEN = re.compile(
    r"[\u3040-\u30ff\u3400-\u9fff]+|[^\W\u3040-\u30ff\u3400-\u9fff]+(?:[./@:-][0-9A-Za-z_]+)*"
)
_IS_SPECIFIC = re.compile(r"[\d_./@]|[a-z][A-Z]|^[A-Z]{3}").search
_ENDING = re.compile(r"(?<=...)(?:ing|ed|es|ly|s|e)$")
_STEM = 6
_COMMON = frozenset(
    """the and for you your that with are not but can have has from all its what when just out our will would could
    about there they them then than into too also please like some more get one how why who yes want need make use let
    don really very this these those here was were did had been got made she her him his their any each every should
    does doing going being having much many most other such only own same which where while because before after again
    now still already always never even ever way well back over off down thing things something anything everything
    thanks thank wow great awesome amazing glad love cool nice fun sounds sound looks look feel feels think hope hey bye
    yeah yep good sure okay perfect excellent definitely totally super pretty lot lots kind happy know see mean means
    keep take give say said tell time day today right actually maybe might must isn didn doesn won haven wait come
    der die das und ich nicht ist ein eine mit für les des une que pas est los las por con para una""".split()  # noqa: SIM905
)


def terms_in(text: str) -> frozenset[str]:
    return frozenset(term for token in _TOKEN.findall(text) for term in _terms_of(token))


@lru_cache(maxsize=2**15)
def _terms_of(token: str) -> tuple[str, ...]:
    """Chinese and Japanese have no spaces, so each pair of characters stands for a word."""
    if "\u3040" <= token[0] <= "\u9fff":
        return tuple(token[start : start + 2] for start in range(len(token) - 1))
    if _IS_SPECIFIC(token):
        return (SPECIFIC + token.lower().rpartition("/")[2],)
    words = (word for word in token.lower().split("-") if len(word) > 2 and word not in _COMMON)
    return tuple(_ENDING.sub("", word)[:_STEM] for word in words)
