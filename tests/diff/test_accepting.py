"""The line that a blocked diff prints to accept a change, pasted as it is."""

import subprocess

import pytest

from tests.harness.upstream import echo


def paste_the_line(project):
    """Returns what the line accepts, once the diff has blocked without it and passed with it."""
    done = project.cli("diff", "main..HEAD")
    command = done.out.rpartition(" is meant: ")[2].splitlines()[0]
    subprocess.run(command, shell=True, cwd=project.path, check=True)
    assert (done.code, project.cli("diff", "main..HEAD").code) == (1, 0)
    return command.rpartition("Agenteval-Accept: ")[2].rstrip("'")


def test_it_covers_the_tasks_that_fell_and_were_left_unconfirmed(project):
    for name in "abcde":
        project.task(name, "good")
    for number in range(12):
        project.task(f"steady_{number}", "fine")
    project.write("prompt.txt", "good, fine")
    project.branch()
    project.write("prompt.txt", "fine")
    project.commit()
    assert paste_the_line(project) == "a, b, c, d, e"


@pytest.mark.parametrize(("also", "accepted"), [("", "recall[fraud]"), ("late 0", "recall[fraud], l0")])
def test_a_class_is_accepted_by_its_recall_alone(project, upstream, also, accepted):
    def reply(body):
        sent = echo(body)
        if "strict" in sent:
            return "other" if also and also in sent else "billing"
        return "fraud" if "stolen" in sent else "billing"

    upstream.reply = reply
    rows = [f"s{n},stolen {n},fraud" for n in range(9)] + [f"l{n},late {n},billing" for n in range(21)]
    project.write("tasks/core/rows.csv", "\n".join(["id,text,intent", *rows]))
    sheet = {"dataset": "rows.csv", "input": {"message": "{{ text }}"}, "evaluation": {"label": "{{ intent }}"}}
    project.write("tasks/core/rows.yaml", {"id": "{{ id }}", **sheet})
    project.branch()
    project.write("prompt.txt", "strict")
    project.commit()
    assert paste_the_line(project) == accepted


def test_it_lifts_a_threshold_that_the_change_misses(project):
    project.task("kind", "good")
    project.configure(gate={"threshold": 0.9})
    project.branch()
    project.write("prompt.txt", "bad")
    project.commit()
    assert paste_the_line(project) == "suite"
