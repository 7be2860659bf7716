"""`agenteval record`: a session by hand becomes drafts."""

import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.harness.upstream import calls
from tests.importers.drafts import drafts, story

CHAT = """\
    import json, sys
    from llm import chat

    messages = [{"role": "system", "content": "Be brief."}]
    for line in sys.stdin:
        messages.append({"role": "user", "content": line.strip()})
        while (reply := chat(messages)).get("tool_calls"):
            messages += [reply, {"role": "tool", "tool_call_id": "call_0", "content": json.dumps({"status": "sent"})}]
        messages.append(reply)
        print(reply["content"], flush=True)
"""
NODE = """\
    const body = JSON.stringify({ model: "small", messages: [{ role: "user", content: "Hello" }] });
    const headers = { "Content-Type": "application/json" };
    await (await fetch(process.argv[2] + "/chat/completions", { method: "POST", headers, body })).json();
    process.exit(3);
"""
TRACKED = ("Where is order 7?", [("track", {"order": 7}, {"status": "sent"})], "Done.")


@pytest.fixture
def chatting(project, upstream):
    project.write("chat.py", CHAT)
    upstream.reply = lambda body: calls(("track", {"order": 7})) if "?" in body["messages"][-1]["content"] else "Done."
    return project


def test_a_session_becomes_one_draft_without_the_key(chatting, upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "words-that-open-the-door")
    process = chatting.spawn("record", "--", sys.executable, "chat.py", stdin=subprocess.PIPE)
    out, err = process.communicate(f"Where is order 7?\nMy key is {key}\n", timeout=60)
    assert process.returncode == 0 and out.startswith("Done.\nDone.\nWrote 1 draft task"), err
    [[first, (message, *_)]] = map(story, drafts(chatting))
    assert first == TRACKED and message.startswith("My key is") and key not in message
    assert upstream.headers[0]["authorization"] == f"Bearer {key}"


def test_ctrl_c_at_the_terminal_keeps_what_was_said(chatting):
    keyboard, terminal = pty.openpty()

    def take_the_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.close(os.open(os.ttyname(0), os.O_RDWR))

    options = {"stdin": terminal, "start_new_session": True, "preexec_fn": take_the_terminal}
    process = chatting.spawn("record", sys.executable, "chat.py", **options)
    try:
        os.write(keyboard, b"Where is order 7?\n")
        assert process.stdout.readline() == "Done.\n"
        os.write(keyboard, b"\x03")
        out, err = process.communicate(timeout=60)
    finally:
        process.kill()
        os.close(keyboard)
        os.close(terminal)
    assert process.returncode == 0 and "Wrote 1 draft task" in out and err.count("KeyboardInterrupt") == 1
    assert list(map(story, drafts(chatting))) == [[TRACKED]]


def test_a_signal_to_agenteval_alone_ends_the_command_and_keeps_what_was_said(chatting):
    with chatting.spawn("record", sys.executable, "chat.py", stdin=subprocess.PIPE) as process:
        print("Where is order 7?", file=process.stdin, flush=True)
        assert process.stdout.readline() == "Done.\n"
        process.terminate()
        assert process.wait(60) == 0
    assert list(map(story, drafts(chatting))) == [[TRACKED]]


def test_a_node_program_with_its_own_address_is_recorded_without_a_config_although_it_fails(empty, upstream):
    empty.write("chat.mjs", NODE)
    done = empty.cli("record", "--set", "regression", "node", "chat.mjs", upstream.url)
    assert done.code == 0 and "exited with code 3" in done.err
    assert list(map(story, drafts(empty))) == [[("Hello", [], "Hello")]]


@pytest.mark.parametrize(
    ("command", "words"), [("true", "No model call was seen"), ("no-such-agent", "`no-such-agent` cannot be started")]
)
def test_a_command_that_gives_nothing_is_an_error(project, command, words):
    done = project.cli("record", command)
    assert done.code == 2 and words in done.err and drafts(project) == []
