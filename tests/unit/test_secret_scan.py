"""The hooks, driven by git in a repository of the test's own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
FAKE = "ghp_" + "aB3dE6gH9" * 4


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(*command):
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert FAKE not in done.stderr
        return done.returncode, done.stderr

    if not shutil.which("git"):
        pytest.skip("the hooks need git")
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    for folder in ("bin", "work"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bin/gitleaks").write_text('#!/bin/sh\necho "gitleaks $*" >&2\nexit "${LEAKS:-0}"\n')
    (tmp_path / "bin/gitleaks").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path / "work")
    run("git", "init", "--bare", "../remote")
    run("git", "init")
    settings = {"user.name": "test", "user.email": "test@example.com", "remote.origin.url": "../remote"}
    for name, value in {**settings, "core.hooksPath": PROJECT / ".githooks"}.items():
        run("git", "config", name, value)
    return run


def stage(run, text):
    Path("my notes.txt").write_text(text)
    run("git", "add", "my notes.txt")


@pytest.mark.parametrize("is_checkout", [True, False], ids=["checkout", "source archive"])
def test_the_tree_scan_sees_new_files_but_not_ignored_ones(run, is_checkout):
    if not is_checkout:
        shutil.rmtree(".git")
    scan = (sys.executable, PROJECT / "scripts/scan_secrets.py", "tree")
    Path("密钥.env").write_bytes(b"\xff\n" + FAKE.encode())
    status, complaint = run(*scan)
    assert (status, "密钥.env:2: api-key" in complaint) == (1, True)
    Path(".gitignore").write_text("*.env")
    assert run(*scan)[0] == 0


def test_a_commit_is_judged_by_what_is_staged(run):
    stage(run, FAKE)
    Path("my notes.txt").write_text("clean")
    assert "my notes.txt:1: api-key" in run("git", "commit", "-m", "first")[1]
    stage(run, "clean")
    assert run("git", "commit", "-m", "first")[0] == 0


def test_gitleaks_has_a_veto(run, monkeypatch):
    stage(run, "clean")
    monkeypatch.setenv("LEAKS", "1")
    status, complaint = run("git", "commit", "-m", "first")
    assert (status, "--redact" in complaint, "--staged" in complaint) == (1, True, True)


def test_a_push_is_refused_for_a_secret_that_only_history_holds_until_it_is_reviewed(run):
    for text in (FAKE, "clean"):
        stage(run, text)
        run("git", "commit", "--no-verify", "-m", "notes")
    status, complaint = run("git", "push", "origin", "HEAD")
    (hit,) = [line for line in complaint.splitlines() if line.endswith("my notes.txt:1: api-key")]
    assert status == 1
    Path(".githooks").mkdir()
    Path(".githooks/reviewed-objects").write_text(hit)
    assert run("git", "push", "origin", "HEAD")[0] == 0
