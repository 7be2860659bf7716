"""The git repositories that the benchmark runs in: one agent, and one YAML file a task."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
# Each shape's file in agents/, and its entry in the config.
SHAPES = {
    "function": ("function.py", {"python": "agent:answer"}),
    "graph": ("graph.py", {"python": "agent:graph"}),
    "command": ("command.py", {"command": ["python", "agent.py"]}),
    "node": ("node.mjs", {"node": "agent.mjs:answer"}),
    "server": ("server.py", {"url": "http://127.0.0.1:${PORT}/chat", "serve": "uvicorn agent:app --port ${PORT}"}),
}


@dataclass(frozen=True)
class Repository:
    """What a repository holds."""

    shape: str
    tasks: int
    other_files: int = 0
    reuse: bool = False
    preload: bool = True
    log: bool = False  # the function appends to a file in its checkout

    def create(self, folder: Path) -> None:
        """Its last commit changes the agent's file, and none of its requests."""
        source, entry = SHAPES[self.shape]
        agent = f"agent{Path(source).suffix}"
        code = (HERE / "agents" / source).read_text()
        if self.log:
            code = code.replace("LOG = None", 'LOG = "agent.log"')
        files = {
            ".agenteval/config.yaml": json.dumps({"agent": {**entry, "reuse": self.reuse, "preload": self.preload}}),
            ".gitignore": "node_modules\n__pycache__\n",
            agent: code,
        }
        # An agent says "first" only if it remembers no other message, so a trial that is not isolated fails.
        mark = "" if self.reuse else "first: "
        for number in range(self.tasks):
            text = f"question {number}."
            files[f"tasks/core/{number}.yaml"] = (
                f"id: t{number}\ndescription: {text}\nevaluation: {{must_contain: ['{mark}{text}']}}\n"
            )
        files |= {f"vendor/{number % 500}/{number}.txt": str(number) for number in range(self.other_files)}
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content)
        git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid", "-c", "gc.auto=0"]
        for command in ("init -q", "add -A", "commit -qm start"):
            subprocess.run([*git, *command.split()], cwd=folder, check=True)
        (folder / agent).write_text(f"{code}\nedited = True\n" if self.shape != "node" else f"{code}\nlet edited;\n")
        for command in ("commit -qam edit", "gc -q"):
            subprocess.run([*git, *command.split()], cwd=folder, check=True)
