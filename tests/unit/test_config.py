import stat

import pytest

from keeper_core.base.errors import ConfigError
from keeper_core.config import load_config

KEY = "agent:main:project-x"


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "config.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path, {"HOME": str(tmp_path / "home")})

    return load


def test_without_a_config_nothing_is_managed_and_nothing_is_written(tmp_path):
    config = load_config(env={"HOME": str(tmp_path)})
    assert not config.rules_for(KEY).managed
    assert config.state_dir == tmp_path / ".local/state/keeper-tui"
    assert list(tmp_path.iterdir()) == []


def test_a_config_that_is_named_must_exist(tmp_path):
    with pytest.raises(ConfigError, match="no config at"):
        load_config(tmp_path / "typo.toml", {})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "[thresholds]\nrolover_tokens = 1",
            "thresholds.rolover_tokens is not a known key. Did you mean roll",
        ),
        ("rollover_tokens = 1", "Move it under [thresholds]"),
        ("[gateway]\nstate_dir = 'x'", "Move it to the top"),
        ("[thresholds]\nrollover_tokens = true", "thresholds.rollover_tokens must be a whole number"),
        ("[thresholds]\nrollover_tokens = 0", "must be a whole number from 1"),
        ("[thresholds]\nrollover_tokens = 1.5", "must be a whole number"),
        ("[thresholds]\nrollover_tokens = 235.000", "must be a whole number"),
        ("[thresholds]\nrollover_tokens = '235.000'", "must be a whole number"),
        ("[thresholds]\nmax_age_days = nan", "thresholds.max_age_days must be a number"),
        ("[rollover]\nannounce = 'yes'", "rollover.announce must be true or false"),
        ("[memory]\nprovider = 'redis'", 'must be one of "auto"'),
        ("[sessions.'agent:main:x']\nquery = 5", 'sessions."agent:main:x".query must be text'),
        ("sessions = ['agent:main:x']", "sessions must be a table"),
        ("[prices.'a/b']\ninput = 1", 'prices."a/b".output is missing'),
        ("[sessions.a]\n[sessions.A]", "sessions.a is there twice"),
        ("[thresholds]\ncheckpoint_tokens = 240k", "(240,000) is above rollover_tokens (235,000 by default)"),
        ("[thresholds]\nemergency_tokens = 250k\n[sessions.a]\nrollover_tokens = 260k", "in [sessions.a]"),
        ("[thresholds]\nrollover_token = 150k", "Did you mean rollover_tokens?"),
        ("[thresholds]\nmin_idle_seconds = 5m", "written in seconds, with no unit"),
        ("[thresholds]\nmax_age_days = '1k'", "written in days, with no unit"),
        ("state_dir = '$HOME/state'", "state_dir cannot use a variable"),
        ("[gateway", "not valid TOML"),
        ("[sessions.agent:main:x]", "Put the key in quotes"),
        ("[sessions.a]\nmanaged = False", "true and false in lower case"),
        ("state_dir =\u00a0'x'", "Retype the no-break space"),
        ("[gateway]\nname = “work”", "Retype the left double quotation mark"),
        ("# é".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(load, tmp_path, content, message):
    with pytest.raises(ConfigError) as mistake:
        load(content)
    assert str(mistake.value).startswith(str(tmp_path / "config.toml"))
    assert message in str(mistake.value)


@pytest.mark.parametrize("key", ["token", "Password", "api_key", "gateway_token", "apiKey", "auth-token"])
def test_a_secret_is_refused_and_not_repeated(load, key):
    with pytest.raises(ConfigError, match="is a secret") as mistake:
        load(f"[gateway]\n{key} = 'hunter2'")
    assert "hunter2" not in str(mistake.value)


def test_a_huge_file_is_refused(load):
    with pytest.raises(ConfigError, match="larger than 4 MiB"):
        load("#" * 5_000_000)


def test_endless_nesting_is_refused(load):
    with pytest.raises(ConfigError, match="nests too deeply"):
        load("a = " + "[" * 100_000 + "]" * 100_000)


@pytest.mark.parametrize("typed", ["235000", "235_000", "235k", "235 K", "235,000", "'235,000'", "0.235M"])
def test_a_count_may_be_typed_in_many_ways(load, typed):
    config = load(f"[thresholds]\nrollover_tokens = {typed}  # = 1k")
    assert config.rules_for(KEY).rollover_tokens == 235_000


def test_a_number_inside_text_is_left_alone(load):
    assert load('[sessions.a]\nquery = "limit = 235k"').rules_for("a").query == "limit = 235k"


def test_a_file_from_windows_with_any_letter_case_is_read(load):
    lines = [
        "\ufeff[Memory]",
        "Provider = ' NMEM '",
        "[Sessions.'Agent:Main:X']",
        "rollover_tokens = 235,000",
        "",
    ]
    config = load("\r\n".join(lines))
    assert config.file.memory.provider == "nmem"
    assert config.rules_for("agent:main:x").rollover_tokens == 235_000


def test_paths_start_at_home_or_beside_the_file(load, tmp_path):
    assert load("state_dir = '~/state'").state_dir == tmp_path / "home/state"
    assert load("state_dir = 'state'").state_dir == tmp_path / "state"
    assert load(f"state_dir = '{tmp_path}/elsewhere'").state_dir == tmp_path / "elsewhere"


def test_the_most_specific_layer_wins_key_by_key(load):
    config = load(f"""
        [thresholds]
        min_idle_seconds = 1
        max_age_days = 10
        [sessions."{KEY}"]
        min_idle_seconds = 4
        [sessions."agent:main:project-*"]
        min_idle_seconds = 3
        [sessions."agent:main:*"]
        min_idle_seconds = 2
    """)
    keys = ["agent:ops:x", "agent:main:x", "agent:main:project-y", KEY]
    assert [config.rules_for(key).min_idle_seconds for key in keys] == [1, 2, 3, 4]
    assert [config.rules_for(key).managed for key in keys] == [False, True, True, True]
    assert config.listed_keys == {KEY}
    overridden = config.with_override(KEY, min_idle_seconds=5).rules_for(KEY)
    assert (overridden.min_idle_seconds, overridden.max_age_days) == (5, 10)


def test_a_choice_is_saved_beside_the_config_and_can_be_taken_back(load):
    config = load(text := f"# mine\n[sessions.'{KEY}']\n")
    stamp = config.stamp()
    config.with_override(KEY, managed=False)
    assert config.stamp() != stamp
    assert not config.reloaded().rules_for(KEY).managed
    assert stat.S_IMODE(config.overrides_path.stat().st_mode) == 0o600
    assert config.with_override(KEY, managed=None).reloaded().rules_for(KEY).managed
    assert config.path.read_text() == text


def test_two_dashboards_keep_each_others_choices(load):
    one, other = load(""), load("")
    one.with_override(KEY, managed=True)
    other.with_theme("nord")
    assert one.reloaded().overrides.theme == "nord"
    assert other.reloaded().rules_for(KEY).managed


def test_damaged_overrides_are_named_and_never_overwritten(load):
    config = load("")
    config.overrides_path.write_text("[broken")
    with pytest.raises(ConfigError, match=r"overrides\.toml is not valid TOML"):
        config.with_theme("nord")
    assert config.overrides_path.read_text() == "[broken"


def test_a_config_that_vanishes_is_not_taken_for_an_empty_one(load):
    config = load("[sessions.a]")
    config.path.unlink()
    with pytest.raises(ConfigError, match="is gone"):
        config.reloaded()
