"""A newcomer's first minutes, on the demo and on both real Gateways."""

import pytest

from tests.lab.install import NEW, OLD


@pytest.mark.on("demo", NEW, OLD)
async def test_from_no_config_to_a_protected_session(lab, home, user):
    await user.say("hello", prompt_tokens=240_000)
    home.config_path.unlink()
    home.env["PATH"] = str(home.folder)  # whatever nmem this machine has is not ours to ask
    started = await home.run("init", "--url", lab.url, "--session", user.key)
    assert started.status == 0, started.stderr
    assert home.config.file.memory.provider == ("none" if lab.version == OLD else "openclaw")

    messages = await user.messages()
    report = await home.run("doctor", "--json")
    assert report.status == 0, report.stdout
    checks = {check["check"]: check for check in report.json["checks"]}
    assert checks.keys() >= {"config", "modes", "disk", "ready", "version", "pairing", "scopes", "memory"}
    warnings = {name for name, check in checks.items() if check["status"] != "ok"}
    assert warnings == {"watching", *(("cutover", "resets") if lab.version == OLD else ())}, report.stdout
    assert (NEW if lab.version == "demo" else lab.version) in checks["version"]["detail"]
    assert checks["sessions"]["keys"] == [user.key]
    assert checks["sessions"]["detail"].startswith("240,000 tokens; rolls over at 235,000")
    assert lab.token not in report.stdout + started.stdout + started.stderr
    assert [message.id for message in await user.messages()] == [message.id for message in messages]


async def test_a_cutover_that_the_gateway_lacks_fails_before_it_is_needed(lab, home, user):
    await user.say("hello")
    home.configure(sessions={user.key: {"cutover": "rewind"}})
    report = await home.run("doctor")
    assert (report.status, 'Set cutover = "auto"' in report.stdout) == (
        (1, True) if lab.version == OLD else (0, False)
    )


async def test_a_wrong_token_is_told_apart_from_a_gateway_that_is_down(home):
    home.env["OPENCLAW_GATEWAY_TOKEN"] = "mistaken"
    report = await home.run("doctor", "--json")
    statuses = {check["check"]: check["status"] for check in report.json["checks"]}
    assert (report.status, statuses["ready"], statuses["gateway"]) == (3, "ok", "failed")
    assert "rejected the token" in report.json["error"]["message"]
