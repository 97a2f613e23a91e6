import pytest
from hypothesis import given
from hypothesis import strategies as st

from keeper_core.base.text import duration, file_size, for_phone, one_line, parse_number, plural, printable
from keeper_core.transcript.token_estimate import estimate_tokens


@pytest.mark.parametrize(
    "typed", ["235000", "235,000", "235 000", "235_000", "235k", " 235 K ", "0.235M", "2.35e5", "+235000.0"]
)
def test_a_number_is_read_however_it_is_typed(typed):
    assert parse_number(typed) == 235_000


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u2009"])
def test_a_pasted_number_may_be_grouped_by_any_space(space):
    assert parse_number(f"235{space}000") == 235_000


def test_scaling_leaves_no_rounding_error():
    assert parse_number("1.005k") == 1005


@pytest.mark.parametrize(
    "typed", ["", "k", "1,5", "0,235", "23,50,00", "1.2.3", "nan", "inf", "1e999", "5kb"]
)
def test_what_is_no_number_or_could_be_two_is_refused(typed):
    with pytest.raises(ValueError, match="Write it like"):
        parse_number(typed)


@given(st.integers(0, 10**12))
def test_a_figure_that_the_keeper_prints_can_be_typed_back(number):
    assert parse_number(f"{number:,}") == number


def test_what_a_terminal_would_obey_is_spelled_out():
    assert printable("\x1b[2J\u202eevil\ud83d\r") == r"\x1b[2J\u202eevil\ud83d\r"


def test_ordinary_text_is_kept():
    assert printable("账单 👩‍💻\r\n\tnext") == "账单 👩‍💻\n\tnext"


@given(st.text(st.characters()))
def test_one_line_is_one_encodable_line(text):
    line = one_line(text).encode().decode()
    assert line.splitlines() in ([], [line])
    assert "\x1b" not in line


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [
        (-5, "0s"),
        (59.9, "59s"),
        (187, "3m 07s"),
        (3600, "1h 00m"),
        (86_399, "23h 59m"),
        (1_051_200, "12d 04h"),
    ],
)
def test_a_duration_shows_its_two_largest_units(seconds, shown):
    assert duration(seconds) == shown


@pytest.mark.parametrize(
    ("size", "shown"), [(0, "0.0 kB"), (1_540, "1.5 kB"), (999_999, "1.0 MB"), (1_234_500_000, "1,234.5 MB")]
)
def test_file_size(size, shown):
    assert file_size(size) == shown


def test_plural():
    assert [plural(count, "turn") for count in (0, 1, 1200)] == ["0 turns", "1 turn", "1,200 turns"]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("word" * 30, 30),
        ("发布计划。" * 24, 120),
        ("こんにちは", 5),
        ("안녕하세요", 5),
        ("the plan: 发布 é", 5),
    ],
)
def test_a_chinese_japanese_or_korean_character_is_a_whole_token(text, tokens):
    assert estimate_tokens(text) == tokens


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("Cannot use /home/ada/.local/state/x.json: full.", "Cannot use x.json: full."),
        ("It changed ~/notes/a.md, ~/b.md.", "It changed a.md, b.md."),
        ("3 messages cut short: #5, #8-9, …. Retry.", "3 messages cut short. Retry."),
        ("Send /keeper undo for openai/gpt-5, see https://a.example/b/c", None),
    ],
)
def test_a_phone_gets_no_folders_and_no_message_numbers(text, sent):
    assert for_phone(text) == (sent or text)
