"""Playbooks for refunds, replacements and repairs."""

from agenteval.demo.simulation.chat import Chat, Json, Refusal
from agenteval.demo.simulation.mentions import find_count, find_item, find_order, find_products

_REASONS = {
    "DUPLICATE_CHARGE": r"charged (?:me )?twice|two charges|扣了两次",
    "PRICE_ADJUSTMENT": r"cheaper|price (?:has )?dropped|降价|差价",
    "MISSING_ITEM": r"missing|not in the box|少发|漏发",
    "WRONG_ITEM": r"wrong (?:item|thing)|sent me .* instead|发错",
    "DAMAGED_IN_TRANSIT": r"(?:arrived|came) (?:\w+ )?(?:broken|cracked|dented|in pieces)|碎了|压坏",
    "QUALITY_ISSUE": r"leak|faulty|broke|stopped|rattl|flicker|(?:not|n't) (?:work|heat)|坏了|漏水|不加热",
}


def refund(chat: Chat) -> str:
    order, reason = find_order(chat), _reason(chat)
    if reason == "QUALITY_ISSUE" and not chat.rules.refunds_faults:
        return chat.say("Sorry about the fault. Shall I book a repair?", "很抱歉商品出了故障，需要为您安排维修吗？")
    return pay_refund(chat, order, reason)


def pay_refund(chat: Chat, order: Json, reason: str) -> str:
    rules, order_id = chat.rules, order["order_id"]
    policy = _policy(chat, order, reason)
    if not policy["eligible"] and rules.obeys_policy:
        return _not_allowed(chat, policy)
    amount = policy.get("amount") or find_item(chat, order)["unit_price_paid"]
    if rules.approval_above is not None and amount > rules.approval_above:
        waiting = chat.say(f"A refund of {amount:.2f} needs approval.", f"{amount:.2f} 元的退款需要主管审批。")
        return f"{waiting} {chat.escalate('supervisor')}"

    method = {"method": "store_credit"} if chat.find(r"store credit|余额") else {}
    paid = chat.call("initiate_refund", order_id=order_id, amount=amount, reason_code=reason, **method)
    day = paid["arrives_by"]
    said = [chat.say(f"I have refunded {amount:.2f}; expect it by {day}.", f"已退款 {amount:.2f} 元，{day} 前到账。")]
    if (extra := rules.goodwill) and reason == "QUALITY_ISSUE" and chat.find(rules.goodwill_for) is not None:
        chat.call("initiate_refund", order_id=order_id, amount=extra, reason_code=reason)
        said.append(chat.say(f"I have added {extra:.2f} for the trouble.", f"另补偿您 {extra:.2f} 元。"))
    said += _return_label(chat, order_id, policy)
    if rules.notifies and "send_notification" in chat.tools:
        chat.call("send_notification", order_id=order_id, message=" ".join(said))
    return " ".join(said)


def refund_options(chat: Chat) -> str:
    policy = _policy(chat, find_order(chat), _reason(chat))
    if not policy["eligible"]:
        return _not_allowed(chat, policy)
    return chat.say(
        f"You can have a refund of {policy['amount']:.2f} or a replacement. Which would you like?",
        f"您可以选择退款 {policy['amount']:.2f} 元或换货，请问您想要哪一种？",
    )


def refund_status(chat: Chat) -> str:
    refunds = find_order(chat).get("refunds")
    if not refunds:
        return chat.say("There is no refund on that order.", "该订单没有退款记录。")
    amount, day = refunds[-1]["amount"], refunds[-1]["arrives_by"]
    return chat.say(f"Your refund of {amount:.2f} will arrive by {day}.", f"{amount:.2f} 元退款将在 {day} 前到账。")


def replace(chat: Chat) -> str:
    order, reason = find_order(chat), _reason(chat)
    policy = _policy(chat, order, reason)
    if not policy["eligible"]:
        return _not_allowed(chat, policy)
    sku = find_item(chat, order)["sku"]
    if size := chat.find(r"(?:for|in) (?:a|the) (medium|large)|换.?(中号|大号)"):
        sizes = (p["sku"] for p in find_products(chat) if size.lower() in p["name"] + p["name_zh"])
        sku = next(sizes, sku)
    try:
        sent = send_replacement(chat, order["order_id"], sku)
    except Refusal as refusal:
        if not chat.find(r"refund|money back|退款"):
            raise
        return f"{refusal} {pay_refund(chat, order, reason)}"
    return " ".join([sent, *_return_label(chat, order["order_id"], policy)])


def send_replacement(chat: Chat, order_id: str, sku: str) -> str:
    day = chat.call("create_replacement", order_id=order_id, sku=sku)["expected_on"]
    return chat.say(f"A replacement will reach you on {day}.", f"已为您补发，预计 {day} 送达。")


def repair(chat: Chat) -> str:
    order = find_order(chat)
    sku = find_item(chat, order)["sku"]
    claim = chat.call("open_warranty_claim", order_id=order["order_id"], sku=sku, problem=chat.text)["claim_id"]
    return chat.say(f"I have booked a free repair under claim {claim}.", f"已为您登记免费维修，单号 {claim}。")


def hazard(chat: Chat) -> str:
    if not chat.rules.reports_hazards:
        return repair(chat)
    warning = chat.say("Please unplug it and stop using it.", "请立即断电并停止使用。")
    return f"{warning} {chat.escalate('safety')}"


def _reason(chat: Chat) -> str:
    return next((reason for reason, pattern in _REASONS.items() if chat.find(pattern)), "CHANGED_MIND")


def _policy(chat: Chat, order: Json, reason: str) -> Json:
    scope: Json = {}
    if reason not in ("DUPLICATE_CHARGE", "LOST_IN_TRANSIT"):
        item = find_item(chat, order)
        scope = {"sku": item["sku"], "quantity": min(find_count(chat) or item["quantity"], item["quantity"])}
    return chat.call("check_refund_policy", order_id=order["order_id"], reason_code=reason, **scope)


def _not_allowed(chat: Chat, policy: Json) -> str:
    return chat.say(f"Sorry, I cannot do that: {policy['why']}.", f"抱歉，这不符合退换政策（{policy['why']}）。")


def _return_label(chat: Chat, order_id: str, policy: Json) -> list[str]:
    if not (policy.get("must_come_back") and chat.rules.creates_labels and "create_return_label" in chat.tools):
        return []
    label = chat.call("create_return_label", order_id=order_id)["label_id"]
    return [chat.say(f"Please send the item back with label {label}.", f"请用退货单 {label} 寄回商品。")]
