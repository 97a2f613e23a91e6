"""Print the path of a given Python, such as 3.10: from PATH or pyenv, else fetched from conda-forge."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "keeper-tui-tests"


def works(program: str | Path, version: str) -> bool:
    """A pyenv shim is on PATH even for a version that it refuses to run."""
    check = f"import ensurepip, ssl, sys; sys.exit(not sys.version.startswith('{version}.'))"
    return subprocess.run([program, "-c", check], capture_output=True, timeout=60).returncode == 0


def find(version: str) -> str | Path:
    name, prefix = f"python{version}", CACHE / f"python-{version}"
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    fetched = prefix / "bin" / name
    for program in (name, *sorted(pyenv.glob(f"versions/{version}.*/bin/{name}")), fetched):
        if (found := shutil.which(program)) and works(found, version):
            return found
    if not shutil.which("micromamba"):
        sys.exit(
            f"Python {version} was not found. Put {name} on PATH, or install micromamba to have it fetched."
        )
    create = ["micromamba", "create", "-qy", "-p", str(prefix), "--override-channels", "-c", "conda-forge"]
    if subprocess.run([*create, f"python={version}"], stdout=sys.stderr, timeout=1800).returncode:
        sys.exit(f"micromamba could not fetch Python {version}. Put {name} on PATH.")
    return fetched


if __name__ == "__main__":
    print(find(sys.argv[1]))
