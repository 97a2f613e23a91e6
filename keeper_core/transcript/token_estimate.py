"""The one estimate of a text's tokens, for where no provider has counted them."""

import re

CHARS_PER_TOKEN = 4
# Chinese, Japanese and Korean, with their punctuation.
_WIDE = re.compile(
    "[\u1100-\u11ff\u3000-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]+"
)


def weighted_length(text: str) -> int:
    """Count a text's characters, and each that takes a whole token as CHARS_PER_TOKEN of them."""
    if text.isascii():
        return len(text)
    return len(text) + (CHARS_PER_TOKEN - 1) * sum(map(len, _WIDE.findall(text)))


def estimate_tokens(text: str) -> int:
    return weighted_length(text) // CHARS_PER_TOKEN
