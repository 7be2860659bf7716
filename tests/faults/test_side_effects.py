"""A request that may change something leaves the machine only for a host that the user has listed.

Each agent here resolves every name to loopback, and the gateway's own calls go to a loopback proxy. So nothing can
reach a real host, even if the guard fails.
"""

import pytest

from agenteval.gateway.attempt import Route
from agenteval.gateway.external_rules import Ruling, ruling_on
from agenteval.suite.config.models import Model

SENDERS = """\
import _socket, contextlib, http.client, socket, urllib.request
look_up = _socket.getaddrinfo
_socket.getaddrinfo = lambda host, port, *more: look_up("127.0.0.1", port if host == "127.0.0.1" else %d, *more)

def send(url="http://refunds.test/refunds", body=b"{}"):
    with contextlib.suppress(OSError):
        return str(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, body).status)

def send_plainly():
    connection = http.client.HTTPConnection("refunds.test")
    for _ in range(2):
        connection.request("DELETE", "/orders/1")
        (reply := connection.getresponse()).read()
    return str(reply.status)

def connect():
    with contextlib.suppress(OSError):
        socket.create_connection(("refunds.test", 80)).sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
"""
NODE = """\
const lookup = (_, options, done) => require("dns").lookup("127.0.0.1", options, done);
const options = { method: "POST", lookup };
require("http").request("http://refunds.test:%d/refunds", options, (reply) => {
  console.log("done", reply.statusCode);
  reply.resume();
}).end("{}");
"""
LINE = "`record: [refunds.test]`"


@pytest.fixture
def agent(project, outside, monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.setenv(name, outside.url)
        monkeypatch.setenv(name.upper(), outside.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1")
    project.write("senders.py", SENDERS % int(outside.host.split(":")[1]))
    project.task("kind", "done")

    def write(in_turn="200", at_import="", **settings):
        project.write(
            "agent.py", f"from senders import *\n{at_import}\ndef answer(message):\n    return f'done {{{in_turn}}}'\n"
        )
        project.configure(agent={"python": "agent:answer", **settings})

    return write


@pytest.mark.parametrize(
    "how",
    [{"in_turn": "send()"}, {"in_turn": "send_plainly()"}, {"at_import": "send()"}, {"at_import": "assert send()"}],
)
def test_a_write_to_an_unlisted_host_is_not_sent(project, outside, agent, how):
    agent()
    project.branch()
    agent(**how)
    done = project.json("diff")
    assert done.code == 4 and outside.received == [] and LINE in done.reasons
    assert "write-not-sent" in done.out
    checked = project.cli("check")
    assert (checked.code, outside.received) == (4, []) and LINE in " ".join(checked.out.split())


@pytest.mark.parametrize("call", ["send()", "send_plainly()"])
@pytest.mark.parametrize(("key", "offline_code"), [("record", 0), ("direct", 4)])
def test_one_line_lets_it_out_and_offline_does_not(project, outside, agent, call, key, offline_code):
    agent(call, **{key: ["refunds.test"]})
    assert project.only_trial()["answer"] == "done 200"
    assert len(outside.received) == (1 if call == "send()" else 2)
    outside.received.clear()
    agent(call, "# an edit", **{key: ["refunds.test"]})
    assert (project.json("run", "--offline").code, outside.received) == (offline_code, [])


@pytest.mark.parametrize(
    "how", [{"in_turn": "send(body=None)"}, {"in_turn": "connect()"}, {"at_import": "send(body=None)"}]
)
def test_offline_lets_no_read_out(project, outside, agent, how):
    agent(**how)
    done = project.json("run", "--offline")
    assert (done.code, outside.received) == (4, []) and "--offline lets nothing out" in done.reasons
    assert project.json("run").code == 0


def test_a_trial_that_read_from_an_unlisted_host_is_not_reused(project, outside, agent):
    agent("send(body=None)")
    assert [project.json("run").code for _ in range(2)] == [0, 0] and len(outside.received) == 2


def test_telemetry_needs_no_line_and_is_not_sent(project, outside, agent):
    call = 'send("http://collector.test/v1/traces")'
    agent(call, call)
    done = project.json("run")
    assert (done.code, done.tasks["kind"]["runs"][0]["answer"], outside.received) == (0, "done 200", [])


def test_a_tool_of_the_task_cannot_write(project, outside, agent):
    project.write(
        "tasks/_support/tools.py", 'from senders import send\ndef refund():\n    "Refunds."\n    return send()'
    )
    project.write("agent.py", 'def answer(message, tools):\n    tools.call("refund", {})\n    return "done"')
    project.task("kind", "done", tools=["refund"])
    done = project.json("run")
    assert (done.code, outside.received) == (4, []) and LINE in done.reasons


def test_nodes_http_module(project, outside, agent):
    port = int(outside.host.split(":")[1])
    project.write("agent.cjs", NODE % port)
    project.configure(agent={"command": ["node", "agent.cjs"]})
    done = project.json("run")
    assert (done.code, outside.received) == (4, []) and f"`record: [refunds.test:{port}]`" in done.reasons
    for key in ("record", "direct"):
        project.configure(agent={"command": ["node", "agent.cjs"], key: [f"refunds.test:{port}"]})
        assert project.only_trial()["answer"] == "done 200"
        assert [request.body for request in outside.received] == [b"{}"]
        outside.received.clear()


@pytest.mark.parametrize(
    ("host", "path", "ruling"),
    [
        ("oauth2.googleapis.com", "/token", Ruling.SEND),
        ("login.microsoftonline.com", "/tenant/oauth2/v2.0/token", Ruling.SEND),
        ("sts.eu-west-1.amazonaws.com", "/", Ruling.SEND),
        ("api.openai.com", "/v1/moderations", Ruling.SEND),
        ("[::1]:8000", "/refunds", Ruling.SEND),
        ("api.openai.com", "/v1/traces/ingest", Ruling.DISCARD),
        ("us.i.posthog.com", "/batch/", Ruling.DISCARD),
        ("o1.ingest.us.sentry.io", "/api/1/envelope/", Ruling.DISCARD),
        ("us.i.posthog.com", "/flags/", Ruling.REFUSE),
        ("sqs.eu-west-1.amazonaws.com", "/", Ruling.REFUSE),
        ("api.openai.com.refunds.test", "/", Ruling.REFUSE),
    ],
)
def test_the_hosts_that_need_no_line(host, path, ruling):
    """This only matches text, and opens no connection."""
    route = Route(Model(), {}, None, upstream_at=None)
    assert ruling_on(route, "POST", f"https://{host}", path, offline=False, in_trial=True) is ruling
