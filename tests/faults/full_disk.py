"""Runs a command in copies of a repository on a nearly full disk, then again with room. Prints what happened.

Arguments: the repository, an empty folder, the kilobytes to leave free (with commas), and the command.
Without the right to mount a small disk on that folder, a limit on the size of files stands in.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

source, disk, spares, *command = sys.argv[1:]
mounted = os.environ.get("OWN_MOUNTS") and not subprocess.call(["mount", "-t", "tmpfs", "-o", "size=8m", "none", disk])
copy, filler = Path(disk, "repo"), Path(disk, "filler")


def run(limit=resource.RLIM_INFINITY):
    done = subprocess.run(
        [sys.executable, "-B", "-m", "agenteval", *command],
        cwd=copy,
        env=os.environ | {"TMPDIR": disk},
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    baselines = {path.name: path.read_text() for path in copy.glob("baselines/*")}
    return {"code": done.returncode, "said": done.stdout + done.stderr, "baselines": baselines}


for spare in (1024 * int(kilobytes) for kilobytes in spares.split(",")):
    shutil.copytree(source, copy)
    filler.write_bytes(bytes(shutil.disk_usage(disk).free - spare if mounted else 0))
    full = run() if mounted else run(spare)
    filler.unlink()
    print(json.dumps({"spare": spare, "full": full, "roomy": run()}))
    shutil.rmtree(copy)
