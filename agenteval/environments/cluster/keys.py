"""A worker's keys stay on it. The command sees a stand-in for each, which the worker swaps back on the way out."""

import re
from collections.abc import Collection, Mapping

from agenteval.config import Config
from agenteval.trace.secrets import LEAST_KEY_LENGTH, SECRET_NAME, Secrets

_STAND_IN = re.compile(r"agenteval-key\.(\w+)\.")


def key_variables(config: Config) -> list[str]:
    """Those that the config names, whatever they are called."""
    return [entry.api_key_env for entry in (*config.models, config.scoring.judge) if entry and entry.api_key_env]


def is_key(name: str, named: Collection[str]) -> bool:
    return name in named or SECRET_NAME.search(name) is not None


class Keys:
    def __init__(self) -> None:
        self.secrets = Secrets()
        self._values: dict[str, str] = {}

    def learn(self, env: Mapping[str, str], named: Collection[str]) -> dict[str, str]:
        """Returns the stand-ins, by variable."""
        found = {name: value.strip() for name, value in env.items() if is_key(name, named) and value.strip()}
        self._values |= found
        self.secrets.add_environment(env)
        for name in named:
            self.secrets.add(env.get(name, ""))
        return {name: f"agenteval-key.{name}." for name in found}

    def conceal(self, headers: Mapping[str, str]) -> dict[str, str]:
        concealed = dict(headers)
        for name, key in sorted(self._values.items(), key=lambda item: -len(item[1])):
            if len(key) >= LEAST_KEY_LENGTH:
                concealed = {header: text.replace(key, f"agenteval-key.{name}.") for header, text in concealed.items()}
        return concealed

    def reveal(self, values: Mapping[str, str]) -> dict[str, str]:
        return {
            name: _STAND_IN.sub(lambda found: self._values.get(found[1], ""), text) for name, text in values.items()
        }
