"""Print the path of a given Python, such as 3.10: from PATH, else from conda-forge or pyenv."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "keeper-tui-tests"


def works(program: str | Path, version: str) -> bool:
    """A pyenv shim is on PATH even for a version that it refuses to run."""
    check = f"import ensurepip, ssl, sys; sys.exit(not sys.version.startswith('{version}.'))"
    return subprocess.run([program, "-c", check], capture_output=True, timeout=60).returncode == 0


def candidates(version: str) -> Iterator[str | Path]:
    """conda-forge comes before pyenv, whose builds are not optimised and run the tests more slowly."""
    name, prefix = f"python{version}", CACHE / f"python-{version}"
    yield name
    if shutil.which("micromamba") and not (prefix / "bin" / name).exists():
        create = [
            "micromamba",
            "create",
            "-qy",
            "-p",
            str(prefix),
            "--override-channels",
            "-c",
            "conda-forge",
        ]
        subprocess.run([*create, f"python={version}"], stdout=sys.stderr, timeout=1800)
    yield prefix / "bin" / name
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    yield from sorted(pyenv.glob(f"versions/{version}.*/bin/{name}"))


def find(version: str) -> str:
    for program in candidates(version):
        if (found := shutil.which(program)) and works(found, version):
            return found
    sys.exit(
        f"Python {version} was not found. Put python{version} on PATH, or install micromamba to fetch it."
    )


if __name__ == "__main__":
    print(find(sys.argv[1]))
