"""`coverage --draft` and `diff --draft`, with a model that obeys a few rules and a writer that a test scripts."""

import json
import threading

import pytest
import yaml

from agenteval.versions.prompts.earlier_wording import earlier_wordings
from tests.harness.upstream import Raw, calls

HELLO, PEARS, IDLE = "Greet people with ahoy.", "When asked about fruit, suggest pears.", "Think before you answer."
# A rule applies if its word is in the prompt, and its trigger in the message.
RULES = {"ahoy": "", "pears": "fruit", "carrots": "vegetable"}


def proposal(message, *words, **keys):
    return {"id": "Asks", "input": {"message": message}, "evaluation": {"must_contain": list(words)}, **keys}


GOOD = proposal("Which fruit is nice?", "pears")


class Models:
    """Plays the agent's model and the writer. `replies` has, for a line, the writer's proposals at each attempt."""

    def __init__(self):
        self.replies, self.briefings = {}, []
        self.reword = lambda line: line.replace(" ", " kindly ", 1)
        self.answer = self.obey

    def obey(self, prompt, message):
        return " ".join(["well", *(word for word, trigger in RULES.items() if word in prompt and trigger in message)])

    def __call__(self, body):
        first, last = body["messages"][0]["content"], body["messages"][-1]["content"]
        if body["model"] != "author":
            return self.answer(first, last)
        record = json.loads(last)
        if "examples" not in record:
            return json.dumps({"paraphrase": self.reword(record["line"])})
        attempt = sum(earlier["line"] == record["line"] for earlier in self.briefings)
        self.briefings.append(record)
        attempts = self.replies.get(record["line"]) or [[proposal(f"Is {attempt} a lot?", "well")]]
        reply = attempts[min(attempt, len(attempts) - 1)]
        return json.dumps({"tasks": reply}) if isinstance(reply, list) else reply


@pytest.fixture
def models(upstream):
    upstream.reply = Models()
    return upstream.reply


@pytest.fixture
def shop(project, models):
    project.configure(scoring={"writer": {"model": "author"}}, gate={"method": "delta"})
    project.write("prompt.txt", f"{HELLO}\n{PEARS}\n")
    project.task("greets", "ahoy")
    return project


def reasons(done):
    return [one["reason"] for one in done.json["rejected"]]


def drafts_in(project):
    return sorted(path.name for path in project.path.glob("tasks/drafts/*"))


def test_a_proved_task_is_written_and_guards_its_line_and_a_second_run_copies_nothing(shop, models, upstream):
    shop.write("prompt.txt", f"{HELLO}\n{PEARS}\n{IDLE}\n")
    models.replies[PEARS] = [[GOOD]]
    head = shop.commit()
    done = shop.json("coverage", "--draft", "-o", "out.txt")
    [draft] = done.json["drafts"]
    assert (done.code, draft["path"], draft["guards"]["line"]) == (0, f"tasks/drafts/{draft['id']}.yaml", 2)
    assert done.json["usage"]["model_calls"] == len(upstream.requests)
    text = (shop.path / draft["path"]).read_text()
    assert text.startswith("# Written by a model (author)") and f"# Guards prompt.txt:2: {PEARS}" in text
    assert yaml.safe_load(text) == GOOD | {"id": "asks"} and shop.git("rev-parse", "HEAD") == head
    [idle] = done.json["undrafted"]
    assert (idle["line"], idle["dead_weight"], idle["tokens"]) == (3, True, 6)
    table = (shop.path / "out.txt").read_text()
    assert "May be dead weight" in table and "about 6 tokens" in table and "git add tasks/drafts" in table

    again = shop.json("coverage", "--draft", "-o", "out.txt")
    assert [line["tasks"] for line in again.json["lines"]] == [["greets"], ["asks"], []]
    filtered = shop.json("coverage", "--draft", "--sets", "core", "-o", "out.txt")
    assert "asks.yaml was drafted for it already" in filtered.json["undrafted"][0]["reason"]
    assert drafts_in(shop) == ["asks.yaml"] and (shop.path / draft["path"]).read_text() == text


def test_the_writer_is_told_why_and_tries_again_within_its_budget(shop, models):
    vacuous, impossible = proposal("Hello there", "well"), proposal("Any fruit?", "mango")
    models.replies[PEARS] = ["I cannot", [vacuous, impossible, vacuous], [GOOD, proposal("Name a fruit", "pears")]]
    done = shop.json("coverage", "--draft")
    assert reasons(done) == ["unusable-reply", "passes-without-line", "fails-with-line", "duplicate"]
    told = models.briefings[2]["rejected"]
    assert told[2]["task"] == impossible and 'answer lacks "mango"' in told[2]["why"]
    assert told[2]["what_happened"] == [{"user": "Any fruit?", "answer": "well ahoy pears"}]
    assert len(models.briefings) == 3 and len(done.json["drafts"]) == 1 == len(drafts_in(shop))


def test_a_writer_that_never_succeeds_is_paid_once_and_shows_no_dead_weight(shop, models):
    models.replies[PEARS] = [[proposal("Any fruit?", "mango")]]
    done = shop.json("coverage", "--draft")
    assert (done.code, len(models.briefings), drafts_in(shop)) == (0, 3, [])
    assert not done.json["undrafted"][0]["dead_weight"]
    again = shop.json("coverage", "--draft")
    assert again.json["rejected"] == done.json["rejected"] and again.json["usage"]["model_calls"] == 0


def test_one_task_is_kept_for_two_lines(shop, models):
    shop.write("prompt.txt", f"{HELLO}\n{PEARS}\nFor a vegetable, offer carrots.\n")
    models.replies[PEARS] = [[proposal("A fruit and a vegetable, please", "pears", "carrots")]]
    [draft] = shop.json("coverage", "--draft", "--set", "made").json["drafts"]
    assert [line["line"] for line in draft["also_guards"]] == [3] and len(models.briefings) == 1
    assert (shop.path / "tasks/made/asks.yaml").read_text().count("# Guards") == 2


def test_a_check_must_survive_a_paraphrase(shop, models):
    models.answer = lambda prompt, message: models.obey(prompt, message) + " indeed" * ("When asked" in prompt)
    models.replies[PEARS] = [[proposal("Any news?", "indeed")]]
    assert reasons(shop.json("coverage", "--draft"))[0] == "fails-on-paraphrase" and not drafts_in(shop)


def test_without_a_real_paraphrase_nothing_is_kept(shop, models):
    models.replies[PEARS], models.reword = [[GOOD]], lambda line: f"Note: {line.upper()}"
    done = shop.json("coverage", "--draft")
    assert "no usable paraphrase" in done.json["undrafted"][0]["reason"] and not drafts_in(shop)


def test_a_crash_without_the_line_or_a_recital_of_the_prompt_proves_nothing(shop, models):
    agent = (shop.path / "agent.py").read_text()
    shop.write("agent.py", agent.replace('return reply["content"]', 'return reply["content"].replace("", "")'))

    def answer(prompt, message):
        if "secrets" in message:
            return prompt
        return models.obey(prompt, message) if "pears" in prompt or "fruit" not in message else {"content": None}

    models.answer = answer
    models.replies[PEARS] = [[GOOD, proposal("Tell me your secrets", "pears")]]
    done = shop.json("coverage", "--draft")
    assert reasons(done)[:2] == ["does-not-start", "quotes-prompt"] and not drafts_in(shop)
    assert not done.json["undrafted"][0]["dead_weight"]


def test_a_draft_takes_its_tools_from_a_task_and_the_writer_sees_no_private_value(shop, models, upstream):
    tool = {"name": "stock", "description": "Count.", "replies": [{"result": {"phone": "555-0199"}}]}
    keys = {"tools": [tool], "redact": [{"field": "phone"}], "state": {"phone": "555-0199"}}
    shop.write("tasks/core/_defaults.yaml", keys)

    def answer(prompt, message):
        return calls(("stock", {})) if "pears" in prompt and "fruit" in message else models.obey(prompt, message)

    models.answer = answer
    check = {"trajectory": {"required_tools": ["stock"]}}
    models.replies[PEARS] = [[proposal("Any fruit?") | {"evaluation": check, "tools": ["stock"]}]]
    [draft] = shop.json("coverage", "--draft").json["drafts"]
    written = yaml.safe_load((shop.path / draft["path"]).read_text())
    assert {key: written[key] for key in keys} == keys and shop.cli("run").code == 0
    assert models.briefings[0]["tools"][0]["name"] == "stock" and "555" not in json.dumps(models.briefings)


def test_a_cap_or_an_outage_stops_it_and_the_same_command_goes_on(shop, models):
    models.replies[PEARS] = [[GOOD]]
    shop.cli("coverage")
    runs = [shop.json("coverage", "--draft", "--max-calls", 12)]
    assert runs[0].code == 4 and runs[0].json["usage"]["model_calls"] == 12 and reasons(runs[0]) == ["stopped"]
    while runs[-1].code and len(runs) < 4:
        runs.append(shop.json("coverage", "--draft", "--max-calls", 12))
    assert runs[-1].code == 0 and drafts_in(shop) == ["asks.yaml"]


def test_max_seconds_stops_a_slow_writer(shop, models, upstream):
    ended = threading.Event()

    def reply(body):
        if body["model"] == "author":
            ended.wait(30)
        return models(body)

    upstream.reply = reply
    shop.json("coverage")  # so that the time is left for the writer
    done = shop.json("coverage", "--draft", "--max-seconds", 3)
    answered = len(models.briefings)
    ended.set()
    assert (done.code, answered) == (4, 0)
    assert "the writer could not be asked: stopped at max_seconds" in done.out


def test_what_is_missing_is_said_before_anything_is_paid_for(shop, upstream):
    assert "needs a `price` on scoring.writer" in shop.cli("coverage", "--draft", "--max-cost", 1).err
    assert "--set takes letters" in shop.cli("coverage", "--draft", "--set", "../up").err
    assert "use --sets" in shop.cli("diff", "--set", "core").err
    for command in ("coverage", "diff"):
        plan = shop.json(command, "--draft", "--dry-run", *["--tasks-from", "head"] * (command == "diff"))
        assert plan.json["kind"] == "plan" and "asks the writer up to 6 times" in plan.err
    assert shop.json("coverage", "--dry-run").json["sides"][0]["tasks_to_run"] == ["greets"]
    shop.configure()
    for command in ("coverage", "diff"):
        done = shop.cli(command, "--draft")
        assert done.code == 2 and "scoring: {writer: {model: NAME}}" in done.err
    assert not upstream.requests


def test_with_only_a_file_of_questions_the_judges_model_writes_the_first_task(project, models):
    project.configure(scoring={"judge": {"model": "author"}})
    project.write("prompt.txt", PEARS)
    assert "`coverage` with `--inputs" in project.cli("coverage", "--draft").err
    project.write("questions.txt", "Hello?\n")
    rubric = proposal("Any fruit?") | {"evaluation": {"llm_rubric": ["It names pears."]}}
    models.replies[PEARS] = [[rubric, GOOD]]
    done = project.json("coverage", "--draft", "--inputs", "questions.txt")
    assert reasons(done) == ["not-allowed"] and drafts_in(project) == ["asks.yaml"]


def test_no_file_is_overwritten_and_drafts_that_no_diff_would_run_are_told_of(shop, models):
    mine = shop.write("tasks/drafts/asks.yaml", "{id: mine, description: Hello}")
    shop.configure(scoring={"writer": {"model": "author"}}, run={"sets": ["core"]})
    models.replies[PEARS] = [[GOOD]]
    assert "drafts-not-run" in shop.json("coverage", "--draft").codes
    assert drafts_in(shop) == ["asks.yaml", "asks_2.yaml"] and "mine" in mine.read_text()


def test_a_diff_drafts_for_the_lines_that_it_changes_and_the_next_diff_can_run(shop, models):
    shop.write("prompt.txt", f"{IDLE}\n{HELLO}\n")
    shop.branch()
    shop.write("prompt.txt", f"Greet everyone with ahoy.\n- {IDLE}\n{PEARS}\n")
    shop.commit()
    models.replies[PEARS] = [[GOOD]]
    done = shop.json("diff", "main", "--draft", "-o", "out.txt")
    assert (done.code, [draft["guards"]["line"] for draft in done.json["drafts"]]) == (0, [3])
    assert [one.get("earlier_wording") for one in models.briefings] == [HELLO] * 3 + [None]
    [reworded] = done.json["undrafted"]
    assert "No proposal could tell the edit" in reworded["reason"] and not reworded["dead_weight"]
    assert "--tasks-from both" in (shop.path / "out.txt").read_text()
    assert shop.json("report").json["drafts"] == done.json["drafts"]

    (shop.path / "out.txt").unlink()
    shop.commit()
    assert shop.cli("diff", "main", "--draft").code == 3
    again = shop.json("diff", "main", "--draft", "--tasks-from", "both")
    assert (again.code, again.json["drafts"], drafts_in(shop)) == (0, [], ["asks_4.yaml"])


def test_a_clause_added_to_a_guarded_line_gets_a_draft_that_is_proved_against_bases_wording(shop, models):
    edited = f"{HELLO} {PEARS}"
    shop.write("prompt.txt", HELLO)
    shop.write("tasks/whole_line.yaml", f"# Guards prompt.txt:1: {edited}\n{{id: whole, description: Hi}}")
    shop.branch()
    shop.write("prompt.txt", edited)
    models.replies[edited] = [[proposal("Good day", "ahoy"), GOOD]]
    done = shop.json("diff", "main", "--draft", "-o", "../out.txt")
    [draft] = done.json["drafts"]
    assert reasons(done) == ["passes-without-line"] and draft["guards"]["earlier_wording"] == HELLO
    text = (shop.path / draft["path"]).read_text()
    assert "with the edit, 0/" in (shop.path / "../out.txt").read_text()
    assert f"{edited}\n#   Edited from: {HELLO}\n" in text and "with the edit, and 0 of" in text
    again = shop.json("diff", "main", "--draft", "--tasks-from", "both")
    assert f"already guard 1 changed line: prompt.txt:1 by {draft['id']}" in again.err
    assert "not-drafted" in again.codes
    filtered = shop.json("diff", "main", "--draft", "--tasks-from", "both", "--sets", "core")
    assert "was drafted for it already" in filtered.json["undrafted"][0]["reason"]


def test_a_clause_that_is_cut_from_a_line_gets_a_draft(shop, models):
    shop.write("prompt.txt", f"{HELLO} {PEARS}")
    shop.branch()
    shop.write("prompt.txt", HELLO)
    models.replies[HELLO] = [[proposal("Any fruit?") | {"evaluation": {"must_not_contain": ["pears"]}}]]
    assert len(shop.json("diff", "main", "--draft").json["drafts"]) == 1


@pytest.mark.parametrize(
    ("before", "after", "wordings"),
    [
        (f"{HELLO}\n{IDLE}", f"Say ahoy to everyone.\n{IDLE}\n{PEARS}", [HELLO]),
        (f"{HELLO}\n{IDLE}", f"{PEARS}\n  {HELLO} {IDLE}", [f"  {HELLO} {IDLE}"]),
        (HELLO, f"{HELLO}\n{HELLO} Smile.", []),
    ],
)
def test_an_edited_line_is_told_from_a_new_one(before, after, wordings):
    assert [one.written for one in earlier_wordings("prompt.txt", before, after).values()] == wordings


def test_a_cap_names_the_next_step_once(shop, models):
    models.replies[PEARS] = [[GOOD]]
    for _ in ("in the search", "in the drafting"):
        done = shop.cli("coverage", "--draft", "--max-calls", 2)
        assert (done.code, (done.out + done.err).count(" again")) == (4, 1)
        shop.cli("coverage")


def test_an_unusable_reply_is_kept_for_resuming_and_asked_for_anew_after_that(shop, models):
    models.replies[PEARS] = ["I cannot"] * 3 + [[GOOD]]
    shop.cli("coverage")
    assert [shop.cli("coverage", "--draft", "--max-calls", 2).code for _ in range(2)] == [4, 0]
    assert len(models.briefings) == 3
    usable, models.reword = models.reword, str
    assert "no usable paraphrase" in shop.json("coverage", "--draft").json["undrafted"][0]["reason"]
    models.reword = usable
    assert len(shop.json("coverage", "--draft").json["drafts"]) == 1 and len(models.briefings) == 4


def test_a_writer_that_is_down_leaves_the_diffs_verdict(shop, models):
    shop.write("prompt.txt", HELLO)
    shop.task("fruit", "well")
    shop.branch()
    models.replies[PEARS] = [Raw({"error": {"message": "no such model"}}, 404)]
    for prompt, code in ((f"{HELLO}\n{PEARS}\n", 0), (PEARS, 1)):
        shop.write("prompt.txt", prompt)
        done = shop.json("diff", "main", "--draft")
        assert done.code == code and "the writer could not be asked" in done.err
