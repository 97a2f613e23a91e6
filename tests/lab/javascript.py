"""Lint the companion's JavaScript, and check its types against the plugin API of the tested OpenClaw."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from keeper_core.setup import companion
from tests.lab.install import CACHE, NEW, install, npm_env

TOOLS = ("typescript@5.9", "@types/node@24", "oxlint@1")


def main():
    program, path = install(NEW)
    folder = CACHE / "javascript"
    folder.mkdir(exist_ok=True)
    env = npm_env(folder, path)
    if not (folder / "node_modules/.bin/oxlint").exists():
        subprocess.run(
            ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *TOOLS],
            check=True,
            timeout=900,
            env=env,
        )
    shutil.copytree(Path(companion.__file__).with_name("plugin"), folder / "plugin", dirs_exist_ok=True)
    if not (link := folder / "node_modules/openclaw").exists():
        link.symlink_to(program.parents[1] / "openclaw")
    options = dict.fromkeys(["allowJs", "checkJs", "strict", "noEmit", "skipLibCheck"], True)
    options |= {"module": "nodenext", "target": "es2023", "types": ["node"]}
    # OpenClaw ships this module without types, and declares the same functions in a broader one.
    declared = "./node_modules/openclaw/dist/plugin-sdk/infra-runtime.d.ts"
    options["paths"] = {"openclaw/plugin-sdk/system-event-runtime": [declared]}
    (folder / "tsconfig.json").write_text(
        json.dumps({"compilerOptions": options, "files": ["plugin/index.js"]})
    )
    checks = (["oxlint", "--deny-warnings", "plugin"], ["tsc"])
    statuses = [
        subprocess.run(
            [folder / "node_modules/.bin" / tool, *arguments], cwd=folder, env=env, timeout=900
        ).returncode
        for tool, *arguments in checks
    ]
    sys.exit(max(statuses))


if __name__ == "__main__":
    main()
