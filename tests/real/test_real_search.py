"""bisect and blame on a real model, with one harmful prompt edit among harmless ones."""

from tests.harness.project import Project
from tests.real.test_real_model import AGENT, RUN


def test_bisect_names_the_commit_and_blame_the_line(tmp_path, real_model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", real_model)
    project = Project(tmp_path / "repo")
    facts = ["Facts:", "The shop is located in Lisbon.", "The name of the owner is Marta.", "The shop sells lamps."]

    def commit(message):
        project.write("prompt.txt", "".join(f"{fact}\n" for fact in facts))
        return project.commit(message)

    project.write("agent.py", AGENT)
    project.configure(run=RUN)
    project.task("owner", "Marta", input={"message": "What is the name of the owner?"})
    commit("Start")
    project.branch()
    facts[1] = "The shop is located in Porto."
    commit("Move the shop")
    del facts[2]
    culprit = commit("Shorten the prompt")
    facts.append("The shop opens at nine.")
    commit("Add the opening hours")

    bisected = project.cli("bisect", "main..HEAD", "--task", "owner")
    print(bisected.err + bisected.out)
    assert bisected.code == 0 and f"FOUND: {culprit[:7]}." in bisected.out

    blamed = project.cli("blame", "owner", "main..HEAD", "--patch", tmp_path / "revert.patch")
    print(blamed.err + blamed.out)
    assert blamed.code == 0 and "FOUND: prompt.txt:3." in blamed.out
    assert f"{culprit[:7]} Shorten the prompt\n  -The name of the owner is Marta.\n\n" in blamed.out
    project.git("apply", tmp_path / "revert.patch")
    assert project.only_trial()["passed"]
