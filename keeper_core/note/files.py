"""The files that a conversation changed or named, and what has become of them."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from keeper_core.note.conversation import Conversation, Kind
from keeper_core.note.quotes import phrase
from keeper_core.state.archive import sha256_of

_MAX_CHANGED, _MAX_NAMED, _FILES_KEPT = 30, 10, 200
_UNCHANGED = ("read", "named")
_GONE, _MISSING = ("deleted", "renamed"), "no longer exists"
_HASHED, _HASH_CHARS = 3, 12  # enough to tell whether a file has changed since
_MOVING = re.compile(r"(?:^|&&|;|\n)\s*(?:git )?(rm|mv) ([^&;|\n<>$]{1,1000})(?=$|&&|;|\n)")
_REDIRECTION = re.compile(r" \d?>>?(?:&\d| ?/dev/null)")
_MAX_HASHED_BYTES = 32 * 2**20
_MAX_PATH = 400
_SEARCHED_MESSAGES = 30
# Without a folder before it, only a well-known ending tells a file from `example.com` or `os.path`.
_ENDINGS = (
    "md|txt|rst|pdf|docx|xlsx|pptx|csv|tsv|jsonl?|ya?ml|toml|ini|sql|py|ipynb|tsx?|rs|go|java|rb|sh|html|css"
)
_PATH = re.compile(
    r"(?<![\w./:@~\\-])"
    rf"(?:(?:~|\.\.?)?/(?:[\w.@-]+/)+[\w.-]+\.[a-z]\w{{0,7}}|(?:~/|[\w.-]+/)+[\w.-]+\.[a-z]\w{{0,7}}|[\w.-]+\.(?:{_ENDINGS}))"
    r"(?![\w/(])",
    re.A,
)
_QUOTED_PATH = re.compile(rf"`([^\s`:=*]{{1,200}}\.(?:{_ENDINGS}))`")
_DOTTED = re.compile(r"\.[a-z]")
_WEB_ADDRESS = re.compile(r"[\w.-]+\.(?:com|org|net|io|dev|ai|cn)/")


def note_touch(files: dict[str, str], path: str, verb: str) -> None:
    """Record what was done to a path, as the newest entry. No amount of reading pushes a change out."""
    if len(path) > _MAX_PATH or (verb == "read" and files.get(path, verb) not in (verb, *_GONE)):
        return
    files.pop(path, None)
    files[path] = verb
    if len(files) > _FILES_KEPT:
        del files[next((old for old in files if files[old] == "read"), next(iter(files)))]


def note_command(files: dict[str, str], command: str) -> list[str]:
    """Record what a plain `rm` or `mv` did to files that are known, and return the paths that this touched."""
    touched = {}
    for program, arguments in _MOVING.findall(_REDIRECTION.sub("", command)):
        with suppress(ValueError):  # an open quotation
            words = shlex.split(arguments)
            paths = [] if "--cached" in words else [word for word in words if not word.startswith("-")]
            for path in paths if program == "rm" else paths[:1]:
                name = os.path.normpath(path)
                for known in (known for known in files if _is_meant(known, name)):
                    touched[known] = "deleted" if program == "rm" else "renamed"
                    if program == "mv" and len(paths) == 2 and known.endswith(name):
                        target = Path(paths[1]) if Path(paths[1]).suffix else Path(paths[1], Path(name).name)
                        touched[os.path.normpath(Path(known.removesuffix(name), target))] = "written"
    for path, verb in touched.items():
        note_touch(files, path, verb)
    return list(touched)


def _is_meant(known: str, argument: str) -> bool:
    """Whether a command's argument names this file or a folder above it, from whichever folder it ran in."""
    if not argument.strip("*./"):  # that could be any folder's files
        return False
    return any(place.match(argument) for place in (Path(known), *Path(known).parents))


def file_lines(
    conversation: Conversation, workspace: Path | None, home: Path | None
) -> tuple[Path | None, list[str]]:
    """List changed files, then those read or named, then those gone. Without a `home`, they are elsewhere."""
    spoken = [said.text for said in conversation.said if said.kind is not Kind.STEP][-_SEARCHED_MESSAGES:]
    named = [(path, "named") for text in reversed(spoken) for path in _paths_in(text)]
    files: dict[str, tuple[str, str]] = {}
    endings: set[str] = set()  # `api.py` in a sentence means the `src/api.py` that a tool touched
    touched = sorted(conversation.files.items(), key=lambda file: file[1] != "read")[::-1]
    for path, verb in [*touched, *named]:
        whole = os.path.normpath((workspace or Path()) / path)
        if not (verb == "named" and path in endings):
            files.setdefault(whole, (path, verb))
            endings.update(whole[slash.end() :] for slash in re.finditer("/", whole))
    listed = [file for file in files.values() if file[1] not in _UNCHANGED][:_MAX_CHANGED]
    listed += [file for file in files.values() if file[1] in _UNCHANGED][:_MAX_NAMED]
    states = [
        _state(path, verb, workspace, home, with_hash=rank < _HASHED) if workspace and home else ""
        for rank, (path, verb) in enumerate(listed)
    ]
    if not any(state.startswith("exists") for state in states):  # the agent works somewhere else
        states = [""] * len(listed)
    # A file that was only spoken of, and is not there, was a proposal.
    found = [
        pair for pair in zip(listed, states, strict=True) if (pair[0][1], pair[1]) != ("named", _MISSING)
    ]
    found.sort(key=lambda pair: pair[1] == _MISSING or (pair[0][1] in _GONE and not pair[1]))
    # A command may have meant another file of that name.
    listed = [(path, "touched" if verb in _GONE and state else verb) for (path, verb), state in found]
    states = [state for _, state in found]
    paths = [
        path if path[0] in "~." else os.path.normpath((workspace or Path()) / path) for path, _ in listed
    ]
    root = _main_folder(paths, workspace)
    return root, [
        f"{phrase(path.removeprefix(f'{root}/'), _MAX_PATH)} ({', '.join(filter(None, (verb, state)))})"
        for path, (_, verb), state in zip(paths, listed, states, strict=True)
    ]


def _main_folder(paths: list[str], workspace: Path | None) -> Path | None:
    """The folder whose name would take the most room if each line repeated it."""
    if all(Path(path).is_relative_to(workspace or "") for path in paths[:3]):
        return workspace
    saved = Counter(folder for path in paths for folder in Path(path).parents if folder.is_absolute())
    shared = (folder for folder, count in saved.items() if count > 1 and folder.name)
    return max(shared, key=lambda folder: (saved[folder] - 1) * len(str(folder)), default=workspace)


def _state(spelled: str, verb: str, workspace: Path, home: Path, *, with_hash: bool) -> str:
    """Whether a file exists, and its hash. Anyone in a chat can name a path, so those outside are left alone."""
    path = home / spelled[2:] if spelled.startswith("~/") else workspace / spelled
    try:
        if verb == "named" and not path.resolve().is_relative_to(workspace.resolve()):
            return ""
        if not path.exists():
            return "" if verb in _GONE or not (verb == "named" or path.parent.exists()) else _MISSING
        if not (with_hash and path.is_file() and path.stat().st_size <= _MAX_HASHED_BYTES):
            return "exists"
        return f"exists, sha256 {sha256_of(path)[:_HASH_CHARS]}"
    except (OSError, ValueError, RuntimeError):  # closed to the keeper, an impossible name, a loop of links
        return "could not be checked"


def _paths_in(text: str) -> Iterator[str]:
    if not _DOTTED.search(text):  # most messages name no file
        return
    for word in text.split():
        if "." in word[:-1] and len(word) <= _MAX_PATH and "://" not in word:
            paths = _QUOTED_PATH.findall(word) or _PATH.findall(word)
            yield from (path for path in paths if not _WEB_ADDRESS.match(path))
