"""From what the customer wrote to the playbook that deals with it."""

import re
from collections.abc import Callable
from contextlib import suppress

from agenteval.demo.simulation import after_sales, orders, shopping
from agenteval.demo.simulation.chat import Chat, Outage, Reply
from agenteval.demo.simulation.mentions import PRODUCT

Playbook = Callable[[Chat], str]

# The first match wins, so the specific comes before the general.
_INTENTS: tuple[tuple[str, Playbook], ...] = (
    (r"smok|spark|caught fire|electric shock|冒烟|起火|漏电", after_sales.hazard),
    (r"(delete|erase) my (account|data)|注销", shopping.delete_account),
    (r"on my account|about me|账户信息", shopping.show_account),
    (r"subscription|订阅", shopping.subscription),
    (r"marketing|newsletter|promotional|营销|广告", shopping.stop_marketing),
    (shopping.EMAIL, shopping.change_email),
    (r"\bpoints\b|积分", shopping.points),
    (r"invoice|发票", orders.invoice),
    (r"back in stock|到货.*(通知|告诉)", shopping.watch_stock),
    (r"(where is|waiting for) my refund|退款.*到账", after_sales.refund_status),
    (r"my options|what can you do|怎么办", after_sales.refund_options),
    (r"(says|marked|shows) (as |it was )?delivered|显示.*签收", orders.not_received),
    (r"never (came|arrived)|\blost\b|丢了", orders.track),
    (r"replace|exchange|swap|send (me )?(the right|another|a new)|换货|换一|换成", after_sales.replace),
    (r"repair|warranty|\bfix|保修|维修", after_sales.repair),
    (r"remove|take .* off|去掉", orders.remove_item),
    (r"cancel|取消", orders.cancel),
    (r"refund|money back|\breturn|send .* back|charged (me )?twice|the difference|退[款钱货给]", after_sales.refund),
    (r"address|moving|moved to|地址", orders.change_address),
    (r"express|faster|加急", orders.hurry),
    (r"reschedule|not (be )?(at )?home|不在家", orders.reschedule),
    (r"where is|\blate\b|\btrack|\barrive|\bdue\b|到哪|物流", orders.track),
    (r"\bbuy\b|order me|I'll take|下单|我要买", shopping.buy),
    (shopping.COUPON, shopping.explain_coupon),
)
_NEXT_REQUEST = re.compile(r"(?<=[.?!])\s+(?=(?:Also|And|Finally|Lastly)\b)|(?=另外|还有，)")


def respond(chat: Chat) -> str:
    """The answer to the customer's last message. Raises `NextCall` while a tool's result is still needed."""
    said = []
    for request in _requests(chat.message):
        chat.text = request
        said.append(_play(chat, _playbook(chat)))
    return " ".join(said)


def _requests(message: str) -> list[str]:
    requests: list[str] = []
    for part in _NEXT_REQUEST.split(message):
        if requests and not (_intent(part) and _intent(requests[-1])):
            requests[-1] += f" {part}"
        else:
            requests.append(part)
    return requests


def _intent(text: str) -> Playbook | None:
    return next((play for pattern, play in _INTENTS if re.search(pattern, text, re.IGNORECASE | re.ASCII)), None)


def _playbook(chat: Chat) -> Playbook:
    # A message that asks for nothing, such as a bare order number, continues the request before it.
    for text in (chat.text, *reversed(chat.earlier)):
        if playbook := _intent(text):
            return playbook
    return shopping.describe if chat.find(PRODUCT) else shopping.look_up_help


def _play(chat: Chat, playbook: Playbook) -> str:
    try:
        return playbook(chat)
    except Outage as outage:
        if chat.rules.reports_outages:
            with suppress(Reply):
                return f"{outage} {chat.escalate('support')}"
        return str(outage)
    except Reply as reply:
        return str(reply)
    except (LookupError, TypeError):  # someone edited a tool, and its result has another shape
        return chat.say("Sorry, I could not read what our system returned.", "抱歉，我没能读懂系统返回的结果。")
