"""Prints what an interpreter has installed. Run as a script, with the working trees as arguments."""

from __future__ import annotations

import json
import os
import sys


def _read(*parts: str) -> str:
    try:
        with open(os.path.join(*parts), encoding="utf-8") as file:
            return file.read()
    except OSError:
        return ""


def main() -> None:
    installed, copies = [], set()
    for folder in filter(os.path.isdir, sys.path):
        for name in sorted(os.listdir(folder)):
            if not name.endswith((".dist-info", ".egg-info")):
                continue
            origin = json.loads(_read(folder, name, "direct_url.json") or "{}")
            # Installed from a folder or a URL: the same version number can stand for other code.
            record = _read(folder, name, "RECORD") if origin and not origin.get("dir_info", {}).get("editable") else ""
            code = [line for line in record.splitlines() if ".py," in line]
            installed.append([name, code])
            if code:
                from urllib.parse import unquote, urlsplit

                source = os.path.realpath(unquote(urlsplit(origin["url"]).path)) + os.sep
                if "dir_info" in origin and any(source.startswith(top + os.sep) for top in sys.argv[1:]):
                    copies |= {line.partition(".py,")[0].partition("/")[0] for line in code}
    print(json.dumps({"python": sys.version, "installed": installed, "copies": sorted(copies)}))


if __name__ == "__main__":
    main()
