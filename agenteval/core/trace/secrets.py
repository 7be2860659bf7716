"""Keeps keys and passwords out of everything that is stored or printed.

An API key is hidden as soon as it is seen. Any other secret may be an ordinary word that a check looks for, so trials
and checks still see it. It is concealed in what people read, and sealed in the cache: replaced by a marker, which is
turned back into the secret when the entry is read.
"""

import copy
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, unquote

from agenteval.core.jsondata import encode

SECRET_NAME = re.compile(r"(API_?KEY|_KEY|_TOKEN|_SECRET)$", re.IGNORECASE)
LEAST_KEY_LENGTH = 8  # a shorter one is a placeholder like "EMPTY", and hiding it would mangle ordinary answers
HIDDEN = "[key hidden]"
_SEALED = b"[agenteval-sealed:"
T = TypeVar("T")

_PASSWORD_NAME = re.compile(r"PASS(WORD|WD|PHRASE|CODE)|(^|_)PASS$|_PWD?$|SECRET(?![A-Z])")
_TOKEN_NAME = re.compile(r"(TOKEN|(^|_|API|ACCESS|PRIVATE|SECRET)KEY|CREDENTIALS?|(^|_)(DSN|AUTH|PAT))(_|\d*$)")
# Variables with these names say where a secret is or how it is used, and hold none themselves.
_SETTING_NAME = re.compile(r"_(FILE|PATH|DIR|SOCK|UR[LI]|HOST|NAME|USER|ID|TYPE|MODEL?|LENGTH|LIMIT|TTL)$|^GIT_CONFIG_")
# Default passwords, which are also ordinary words.
_COMMON = re.compile(r"(?i)password|postgres(ql)?|secret|example|default|testing|docker|(dis|en)abled|agenteval")
_URL_PASSWORD = re.compile(r"""(://[^\s/:"'?#\[]*:)[^\s/"?#]+(?=@)""")
_ENCODED_URL_PASSWORD = re.compile(r"(?i)(%3A%2F%2F(?:[\w.~-]|%25|%40)*%3A)(?:[\w.~*!-]|%(?!2F)\w\w)+(?=%40)")
_QUERY_PASSWORD = re.compile(r"""(?i)([?&;](?:password|passwd|pwd)=)(?!\[key hidden)[^\s&;"'\\]+""")
_SIGNS_OF_URL_PASSWORD = (b"%40", b"password=", b"Password=", b"PASSWORD=", b"passwd=", b"pwd=", b"Pwd=", b"PWD=")
# A variable holds one address, so even a password with an unescaped / or # can be found in it.
_PASSWORD_IN_VALUE = re.compile(
    r"://[^/:]*:(?!\d+[/?,])(\S+)@|^\w+:(\S+)@tcp\(|(?i:\b(?:password|pwd|accountkey)=)'?([^\s;&']+)"
)
_URL = re.compile(r"https?://[^/?\s]+([/?]\S+)")
_RANDOM = re.compile(
    r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
_LIKE_A_PASSWORD = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[^\s/:.,_{\[-]{10,}")

_from_env_files: set[str] = set()  # kept for the same reason as the next
_environment_seen: dict[str, str] = {}  # includes env_file's secrets, for errors printed after the engine has closed


def _secrets_in(name: str, value: str) -> Iterator[str]:
    """The secrets in one environment variable."""
    if "@" in value or "=" in value:
        for found in _PASSWORD_IN_VALUE.finditer(value):
            password = found[found.lastindex or 0]
            yield password
            yield unquote(password)
    if not value or _SETTING_NAME.search(name):
        return
    if _PASSWORD_NAME.search(name):
        yield value
    elif _TOKEN_NAME.search(name) and not value.isdigit() and not (value[0] == "/" and os.path.exists(value)):
        if len(value) >= 12 or (len(value) >= 6 and re.search(r"\d", value)):  # which leaves out SORT_KEY=name
            yield value
        if value[0] == "{" or "\n" in value:  # a key file, of which an error may quote a part
            yield from re.findall(r"[A-Za-z0-9+/=]{40,}", value.replace("\\n", " "))


def _secrets_in_address(name: str, value: str) -> Iterator[str]:
    """The parts of a URL that let anyone use it, as a webhook's path does. An error may quote the path alone."""
    if url := _URL.fullmatch(value):
        random_parts = _RANDOM.findall(url[1])
        yield from random_parts
        if random_parts or "HOOK" in name:
            yield value
            if len(url[1]) >= 12 and re.search(r"\d", url[1]):
                yield url[1]


def _looks_secret(name: str, value: str) -> bool:
    """Whether a value in a `.env` is unlike a setting such as `gpt-4o`, `true` or `eu-west-1`."""
    if re.search(r"MODEL|DEPLOYMENT|_(FILE|PATH|DIR)$", name) or "://" in value:
        return False
    return bool(_RANDOM.search(value) or _LIKE_A_PASSWORD.fullmatch(value))


def _spellings(value: str) -> set[str]:
    quoted = (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value))
    encoded = (quote(value, safe=safe, errors="replace") for safe in ("", "/"))
    return {value, *encoded, quote_plus(value, errors="replace"), *(text[1:-1] for text in quoted)}


def _is_ordinary(value: str) -> bool:
    """Whether a secret is so short or so common that it also appears in harmless text."""
    return len(value) < (6 if value.isalpha() or value.isdigit() else 4) or _COMMON.fullmatch(value) is not None


def _pattern(value: str) -> str:
    """A pattern that finds this secret. The likelier it is to appear by chance, the more context the pattern needs."""
    if _is_ordinary(value):
        return rf"""(?i:pass(?:word|wd)?|pwd|secret)\\?["']?(?:[ =:]|\\?["']){{1,5}}({re.escape(value)})(?!\w)"""
    if len(value) < LEAST_KEY_LENGTH or (len(value) < 12 and (value.isalpha() or value.isdigit())):
        return rf"(?:(?<![^\W_])|(?<=\\[nt])|(?<=%\w\w))({re.escape(value)})(?![^\W_])"
    return f"({re.escape(value)})"


class Secrets:
    """These are secrets, and are shown as `[key hidden]` with no rule:

    - each key of 8 characters or more that was sent to a provider, and the values of `agent.headers`, other than
      `Accept`, `Content-Type`, `Host`, `Origin`, `Referer` and `User-Agent`;
    - the value of a variable whose name has `PASSWORD`, `PASSWD`, `PASSPHRASE` or `SECRET`, or ends in `_PASS` or
      `_PWD`;
    - the same for `TOKEN`, `KEY`, `CREDENTIALS`, `DSN`, `AUTH` and `PAT`, if the value has 12 characters, or 6 with a
      digit, and is no number or path. Names such as `TOKEN_URL` and `PASSWORD_FILE` do not count;
    - the password in any URL, and an address in a variable that has a long random part or `HOOK` in its name.

    The variables are those of the environment, of `agent.env_file`, and of each `.env`, `.env.*`, `*.env` and `.envrc`
    in a version or the working tree, or a `.env` above them. In those files, a value that looks random is hidden under
    any name. A password that is ordinary text, such as `postgres`, is hidden only in a URL or after a word such as
    `password`. Checks see the real values, except for API keys.
    """

    def __init__(self) -> None:
        self._keys: list[bytes] = []
        self._others: dict[str, bytes] = {}  # each spelling, longest first, with its form in JSON
        self._seals: dict[bytes, bytes] = {}
        # The spellings in `_others` that only look secret. Such a value may say what a request is for, as an id does.
        self._suspected: set[str] = set()

    @classmethod
    def of_this_process(cls) -> "Secrets":
        secrets = cls()
        for env in (dict(_environment_seen), os.environ):
            secrets.add_environment(env)
        secrets._suspect(_from_env_files)
        return secrets

    def add(self, key: str) -> None:
        """Adds an API key."""
        key = key.strip()
        escaped = encode(key)[1:-1]
        if len(key) >= LEAST_KEY_LENGTH and escaped not in self._keys:
            self._keys = sorted([*self._keys, escaped], key=len, reverse=True)

    def add_keys(self, env: Mapping[str, str], names: re.Pattern[str] = SECRET_NAME) -> None:
        for name, value in env.items():
            if names.search(name) and len(value) >= 12 and not value.isdigit():
                self.add(value)

    def add_environment(self, env: Mapping[str, str], more: Iterable[str] = ()) -> None:
        """Adds the secrets in these variables. `more` are values that are secret whatever their variable is called."""
        self.add_keys(env, re.compile(r"(?i)API_?KEY$"))
        self._add_variables(env, more)

    def add_env_file(self, env: Mapping[str, str]) -> None:
        """Adds the secrets of a `.env`, where a value that looks like one is hidden under any name."""
        self._add_variables(env)
        values = {value for name, value in env.items() if _looks_secret(name.upper(), value)}
        _from_env_files.update(values)
        self._suspect(values)

    def _suspect(self, values: Iterable[str]) -> None:
        new = {text for value in values for text in _spellings(value)} - self._others.keys()
        self._suspected |= new
        self._add_spellings(new)

    def _add_spellings(self, texts: set[str]) -> None:
        known = self._others | {text: encode(text)[1:-1] for text in texts}
        self._others = dict(sorted(known.items(), key=lambda item: (-len(item[0]), item[0])))

    def only_credentials(self) -> "Secrets":
        """These secrets without the suspected ones, for a cache key, which must tell two ids or webhooks apart."""
        certain = copy.copy(self)
        certain._others = {text: escaped for text, escaped in self._others.items() if text not in self._suspected}
        return certain

    def _add_variables(self, env: Mapping[str, str], more: Iterable[str] = ()) -> None:
        certain, in_addresses = list(filter(None, more)), []
        for name, value in env.items():
            named = list(_secrets_in(name.upper(), value.strip()))
            in_address = list(_secrets_in_address(name.upper(), value.strip()))
            if named or in_address:
                _environment_seen[name] = value
            certain += named
            in_addresses += in_address
        spellings = {text for secret in certain for text in _spellings(secret)}
        self._suspected -= spellings
        self._add_spellings(spellings)
        self._suspect(in_addresses)
        # The digest tells a changed password from the old one, and is too short to give either away.
        self._seals = {
            escaped: b"%s%s]" % (_SEALED, hashlib.sha256(escaped).hexdigest()[:6].encode())
            for text, escaped in self._others.items()
            if not _is_ordinary(text) and not text.isdigit() and text not in self._suspected
        }

    def hide_in_bytes(self, data: bytes) -> bytes:
        for key in self._keys:
            data = data.replace(key, HIDDEN.encode())
        return data

    def hide(self, value: T) -> T:
        """The same JSON data, without any API key."""
        if not self._keys:
            return value
        data = encode(value)
        hidden = self.hide_in_bytes(data)
        return value if hidden == data else json.loads(hidden)

    def may_be_in(self, data: bytes) -> bool:
        """A quick test of JSON text, so that most of it need not go through `conceal`."""
        signs = (*self._others.values(), *_SIGNS_OF_URL_PASSWORD)
        return (b"://" in data and b"@" in data) or any(sign in data for sign in signs)

    def conceal(self, text: str) -> str:
        """The text for people to read, without any key, secret or password in a URL."""
        text = self.hide(text)
        for secret in self._others:
            if secret in text:
                text = re.sub(_pattern(secret), lambda found: found[0].removesuffix(found[1]) + HIDDEN, text)
        for sign, urls in (("@", _URL_PASSWORD), ("%40", _ENCODED_URL_PASSWORD), ("=", _QUERY_PASSWORD)):
            if sign in text:
                text = urls.sub(rf"\1{HIDDEN}", text)
        return text

    def conceal_in_data(self, value: Any) -> Any:
        if isinstance(value, dict):
            # A mapping's key is left alone if it is one word, as the field names of agenteval's own records are.
            names = (key if key.isidentifier() else self.conceal(key) for key in value)
            return dict(zip(names, map(self.conceal_in_data, value.values()), strict=True))
        if isinstance(value, list):
            return [self.conceal_in_data(child) for child in value]
        return self.conceal(value) if isinstance(value, str) else value

    def seal(self, data: bytes) -> bytes:
        """Replaces each secret by its marker, for the cache."""
        for secret, seal in self._seals.items():
            data = data.replace(secret, seal)
        return data

    def unseal(self, data: bytes) -> bytes:
        """Turns markers back into secrets. Raises LookupError if the data held a secret that has since changed."""
        if _SEALED in data:
            for secret, seal in reversed(self._seals.items()):
                data = data.replace(seal, secret)
            if _SEALED in data:
                raise LookupError
        return data
