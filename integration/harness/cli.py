"""The `ml-pulsar` command, as an operator runs it."""

import json
import subprocess
from collections.abc import Mapping
from typing import Any

from harness.paths import binary
from harness.process import environment


def command_line(*words: object) -> list[str]:
    """`ml-pulsar` with these arguments, of which a dict is passed as JSON."""
    return [json.dumps(it) if isinstance(it, dict) else str(it) for it in (binary(), *words)]


class Cli:
    """`cli("sinks", "list")`. The words given here go before those of every call."""

    def __init__(self, *global_flags: object) -> None:
        self.global_flags = global_flags

    def __call__(
        self,
        *words: object,
        check: bool = True,
        env: Mapping[str, str] | None = None,
        timeout: float = 60,
    ) -> subprocess.CompletedProcess[str]:
        command = command_line(*self.global_flags, *words)
        result = subprocess.run(
            command, capture_output=True, text=True, env=environment(env), timeout=timeout
        )
        if check:
            assert result.returncode == 0, f"{words}: {result.stdout}{result.stderr}"
        return result

    def json(self, *words: object) -> Any:
        return json.loads(self(*words).stdout)

    def refusal(self, *words: object) -> str:
        """What a command that must fail says."""
        result = self(*words, check=False)
        assert result.returncode != 0, f"{words} succeeded: {result.stdout}"
        return result.stdout + result.stderr
