import json

import pytest

from agenteval.gateway.providers.base import events_in
from agenteval.gateway.providers.chat import ChatCompletions
from agenteval.gateway.providers.split_text import replace_across_events
from tests.harness.upstream import calls, completion


@pytest.mark.parametrize("new", ["folder-b", "b", "a-longer-folder"])
def test_a_text_that_arrives_letter_by_letter_is_replaced(new):
    message = calls(("read", {"path": "/folder-a/é"}), ("list", {"path": "folder-a"})) | {"content": "In folder-a."}
    stream = b"".join(completion({"stream": True}, message).body)
    replaced = replace_across_events(stream, "folder-a", new)
    reply = ChatCompletions().read(replaced, streamed=True)
    assert reply.text == f"In {new}."
    assert json.dumps([call.args for call in reply.tool_requests]) == json.dumps([{"path": f"/{new}/é"}, {"path": new}])
    assert len(list(events_in(replaced))) == len(list(events_in(stream)))
