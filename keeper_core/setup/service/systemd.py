"""A systemd user unit."""

import re
from pathlib import Path

from keeper_core.base.errors import ConfigError
from keeper_core.config.files import home_of
from keeper_core.setup.service.job import RESTART_SECONDS, STOP_SECONDS, ServiceSpec
from keeper_core.setup.service.manager import SIGNATURE, Manager, ServiceStatus

_UNIT = """\
# {signature}
# To keep a change of your own: systemctl --user edit {name}
[Unit]
Description=Roll long OpenClaw sessions over to a fresh context

[Service]
Type=exec
ExecStart={command}
WorkingDirectory=/
{environment}EnvironmentFile=-{environment_file}
SyslogIdentifier={name}
Restart=on-failure
RestartSec={restart_seconds}
KillMode=mixed
TimeoutStopSec={stop_seconds}
UMask=0077
NoNewPrivileges=yes

[Install]
WantedBy=default.target
"""


class Systemd(Manager):
    @property
    def path(self) -> Path:
        base = Path(self.env.get("XDG_CONFIG_HOME") or home_of(self.env) / ".config")
        return base / f"systemd/user/{self.name}.service"

    def render(self, spec: ServiceSpec) -> str:
        program, *arguments = spec.command
        if re.search(r"""["'\\]|\$[${]""", program):
            raise ConfigError(
                f"systemd cannot run {program}, as its path holds a quote, a backslash, $$ or ${{. "
                "Install the keeper in another folder."
            )
        # systemd expands variables in the arguments, but not in the program's path or in Environment=.
        words = [program, *(argument.replace("$", "$$") for argument in arguments)]
        as_glob = re.sub(r"[*?\[\\]", r"\\\g<0>", str(spec.environment_file))
        return _UNIT.format(
            signature=SIGNATURE,
            name=self.name,
            command=" ".join(map(_quoted, words)),
            environment="".join(
                f"Environment={_quoted(f'{name}={value}')}\n" for name, value in spec.environment.items()
            ),
            environment_file=as_glob.replace("%", "%%"),
            restart_seconds=RESTART_SECONDS,
            stop_seconds=STOP_SECONDS,
        )

    def advice(self, spec: ServiceSpec) -> list[str]:
        return [
            f"Its log: journalctl --user --unit {self.name} --follow",
            "To keep it running while you are logged out: loginctl enable-linger",
        ]

    def _probe(self) -> None:
        self._systemctl("show", "--property=Version")

    def _start(self) -> None:
        self._systemctl("daemon-reload")
        self._systemctl("restart", self.path.name)
        self._systemctl("enable", self.path.name)

    def _remove(self) -> None:
        self._systemctl("disable", "--now", self.path.name)
        self.path.unlink()
        self._systemctl("daemon-reload")

    def _state(self) -> ServiceStatus:
        shown = self._systemctl("show", "--property=SubState,MainPID,ExecMainStatus", self.path.name)
        facts = dict(re.findall(r"^(\w+)=(.*)$", shown, re.M))
        if facts.get("SubState") == "running":
            return ServiceStatus(True, f"running as process {facts.get('MainPID')}")
        return ServiceStatus(
            False, f"not running ({facts.get('SubState')}, last exit status {facts.get('ExecMainStatus')})"
        )

    def _systemctl(self, *arguments: str) -> str:
        return self.run(["systemctl", "--user", *arguments])


def _quoted(word: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%")
    return word if re.fullmatch(r"[\w/.:=-]+", word) else f'"{escaped}"'
