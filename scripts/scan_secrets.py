"""Look for credentials with the patterns that mask a note, and with gitleaks where it is installed.

It needs only Python, so the hooks work before anything is set up. It never prints what it found.
"""

import argparse
import os
import runpy
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path

PROJECT = Path(__file__).parents[1]
PATTERNS = runpy.run_path(str(PROJECT / "keeper_core/base/secret_masks.py"))["PATTERNS"]
IS_CHECKOUT = Path(".git").exists() and bool(shutil.which("git"))
REVIEWED = Path(".githooks/reviewed-objects")
ADVICE = (
    "Remove it, and revoke it if it was real. A test can put a fake one together from parts. "
    f"If a fake one is already in history, add its object's id to {REVIEWED}."
)

Sources = Iterable[tuple[str, bytes]]


def git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], stdout=subprocess.PIPE, check=True, timeout=300).stdout


def names(*arguments: str) -> list[str]:
    return git(*arguments, "-z").decode(errors="surrogateescape").split("\0")[:-1]


def unpacked() -> Iterator[str]:
    """The files of a source archive, without what .gitignore names."""
    rules = Path(".gitignore").read_text().split() if Path(".gitignore").exists() else []
    for folder, folders, files in os.walk("."):
        for listed in (folders, files):
            listed[:] = [name for name in listed if not any(fnmatch(name, rule.strip("/")) for rule in rules)]
        yield from (str(Path(folder, name)) for name in files)


def tree() -> Sources:
    """All that is committed, or would be by `git add`."""
    for name in (
        names("ls-files", "--cached", "--others", "--exclude-standard") if IS_CHECKOUT else unpacked()
    ):
        if Path(name).is_file():
            yield name, Path(name).read_bytes()


def staged() -> Sources:
    """From the index, which may differ from the files."""
    for name in names("diff", "--cached", "--name-only", "--diff-filter=d"):
        yield name, git("cat-file", "blob", f":0:{name}")


def pushed(revisions: list[str]) -> Sources:
    """Each commit's message and each version of a file, as deleting a secret later does not unpublish it."""
    reviewed = REVIEWED.read_text().split() if REVIEWED.exists() else []
    for line in git("rev-list", "--objects", *revisions).decode(errors="replace").splitlines():
        object_id, _, name = line.partition(" ")
        if object_id not in reviewed:
            yield f"{object_id} {name}".strip(), git("cat-file", "-p", object_id)


def hits(sources: Sources) -> Iterator[str]:
    for name, content in sources:
        text = content.decode(errors="replace")
        for kind, pattern in PATTERNS.items():
            for found in pattern.finditer(text):
                line = text.count("\n", 0, found.start("secret")) + 1
                yield f"{name}:{line}: {kind}"


def gitleaks_passes(*options: str) -> bool:
    if not (IS_CHECKOUT and shutil.which("gitleaks")):
        print("gitleaks is not installed or this is no git checkout, so only the note's patterns were used.")
        return True
    command = ["gitleaks", "git", "--redact", "--verbose", "--no-banner", *options]
    return subprocess.run(command, stdin=subprocess.DEVNULL, timeout=600).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "what", choices=["tree", "staged", "pushed"], help="pushed reads a pre-push hook's input"
    )
    what = parser.parse_args().what
    if what == "pushed":
        tips = [tip for line in sys.stdin if (tip := line.split()[1]).strip("0")]  # zeros delete a branch
        if not tips:
            return 0
        revisions = [*tips, "--not", "--remotes"]
        sources, options = pushed(revisions), [f"--log-opts={' '.join(revisions)}"]
    elif what == "staged":
        sources, options = staged(), ["--pre-commit", "--staged"]
    else:
        sources, options = tree(), []
    if found := list(hits(sources)):
        print("These look like credentials:", *found, ADVICE, sep="\n", file=sys.stderr)
    return 0 if gitleaks_passes(*options) and not found else 1


if __name__ == "__main__":
    sys.exit(main())
