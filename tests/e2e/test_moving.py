"""Moving to a new machine as docs/remote.md says: OpenClaw's own backup, and the keeper's two folders."""

import shutil
import tarfile

import pytest

from keeper_core import Keeper
from tests.lab.home import Home
from tests.lab.install import NEW
from tests.lab.openclaw import RealGateway
from tests.lab.scene import Scene
from tests.lab.user import User

pytestmark = [pytest.mark.on(NEW), pytest.mark.gateway("own")]


async def test_archives_pins_and_spend_outlast_a_move(lab, user, model, tmp_path):
    old, new_home = Home(lab.home, None, lab.token), tmp_path / "new"
    scene = Scene(old, user)
    await scene.fill()
    for words in (["companion", "install", "--yes"], ["pin", user.key, "Be brief."], ["--run-once"]):
        assert (await old.run(*words)).status == 0
    spent = (await old.run("spend", "--json")).json["totals"][0]["cost"]

    lab.stop()
    lab.openclaw("backup", "create", "--output", str(tmp_path / "backup.tar.gz"))
    with tarfile.open(tmp_path / "backup.tar.gz") as backup:
        assert not [name for name in backup.getnames() if name.endswith("note.md")]
    lab.openclaw("backup", "restore", str(tmp_path / "backup.tar.gz"), "--target", str(tmp_path / "restored"))
    moved = RealGateway(NEW, new_home, model)
    moved.port, moved.token, moved.url = lab.port, lab.token, lab.url
    shutil.copytree(next(tmp_path.glob("restored/**/.openclaw")), new_home / ".openclaw", dirs_exist_ok=True)
    for folder in (".config/keeper-tui", ".local/state/keeper-tui"):
        shutil.copytree(lab.home / folder, new_home / folder)
        shutil.rmtree(lab.home / folder)

    new = Home(new_home, None, lab.token)
    moved.start()
    try:
        assert (await new.run("companion", "install", "--yes", "--json")).json["state"] == "current"
        assert str(lab.home / ".local") not in (new_home / ".openclaw/openclaw.json").read_text()
        assert (await new.run("archive", "verify")).stdout.endswith("1 archive checked, 0 damaged.\n")
        assert scene.opening in (await new.run("recall", user.key, scene.opening)).stdout
        assert "Be brief." in (await new.run("pin", user.key)).stdout
        assert (await new.run("spend", "--json")).json["totals"][0]["cost"] == pytest.approx(spent)
        assert (await new.run("undo", user.key, "--yes")).status == 0
        async with Keeper(new.config) as keeper:
            assert scene.opening in await User(keeper.gateway, model, user.key).next_context()

        assert (await new.run("service", "uninstall", typing=b"\n")).status == 0
        assert "keeper-tui" not in (new_home / ".openclaw/openclaw.json").read_text()
    finally:
        moved.stop()
