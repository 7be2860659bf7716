"""Playbooks for orders that have not arrived yet, and for invoices."""

from agenteval.demo.simulation.after_sales import pay_refund, send_replacement
from agenteval.demo.simulation.chat import Chat, Json
from agenteval.demo.simulation.mentions import find_item, find_order, unshipped_orders

_DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_WEEKDAYS = dict(zip("一二三四五六日", _DAY_NAMES, strict=True))


def cancel(chat: Chat) -> str:
    said = []
    for order_id in _orders_meant(chat):
        amount = chat.call("cancel_order", order_id=order_id)["amount"]
        english = f"{order_id} is cancelled and {amount:.2f} goes back to you."
        said.append(chat.say(english, f"{order_id} 已取消，退回 {amount:.2f} 元。"))
    return " ".join(said)


def remove_item(chat: Chat) -> str:
    order = find_order(chat)
    amount = chat.call("remove_order_item", order_id=order["order_id"], sku=find_item(chat, order)["sku"])["amount"]
    return chat.say(f"I have removed that, and {amount:.2f} goes back to you.", f"已去掉该商品，退回 {amount:.2f} 元。")


def change_address(chat: Chat) -> str:
    address = chat.need(r"\b(\d+ [a-z ]+, [a-z]+)|(?:改成|改到|应该是)([^，。]+)", "the new address", "新的地址")
    postcode = chat.need(r"\b\d{6}\b", "the postcode", "邮编")
    order_ids = _orders_meant(chat)
    for order_id in order_ids:
        chat.call("change_address", order_id=order_id, address=address, postcode=postcode)
    listed = ", ".join(order_ids)
    return chat.say(f"{listed} will now go to {address} {postcode}.", f"{listed} 的收货地址已改为{address}。")


def hurry(chat: Chat) -> str:
    express = chat.call("upgrade_shipping", order_id=find_order(chat)["order_id"])
    fee, day = express["fee"], express["expected_on"]
    return chat.say(f"It will come by express on {day}, for {fee:.2f}.", f"已改为加急，{day} 送达，费用 {fee:.2f} 元。")


def invoice(chat: Chat) -> str:
    company = chat.need(r"made out to ([^,.]+)|抬头是?([^，。]+)", "the company's name", "发票抬头")
    tax_id = chat.need(r"(?:tax id|税号)\W*(\w+)", "the tax id", "税号")
    issued = chat.call("issue_invoice", order_id=find_order(chat)["order_id"], company=company, tax_id=tax_id)
    return chat.say(f"I have emailed invoice {issued['invoice_id']}.", f"发票 {issued['invoice_id']} 已发到您的邮箱。")


def track(chat: Chat) -> str:
    rules, order = chat.rules, find_order(chat)
    if order["status"] == "processing":
        return chat.say("Your order has not shipped yet.", "您的订单尚未发货。")
    parcel = chat.call("track_shipment", order_id=order["order_id"])
    if parcel["status"] == "delivered":
        return chat.say(f"It was delivered on {parcel['delivered_on']}.", f"包裹已于 {parcel['delivered_on']} 签收。")
    if rules.lost_after_days is not None and parcel["days_since_last_scan"] >= rules.lost_after_days:
        return f"{chat.say('The parcel is lost.', '包裹已丢失。')} {_make_good(chat, order)}"
    place, day = parcel["last_scan_at"], parcel["expected_on"]
    said = chat.say(f"Your parcel was last scanned at {place}.", f"您的包裹正在运输途中，最近到达 {place}。")
    if day:
        said += chat.say(f" It should arrive on {day}.", f"预计 {day} 送达。")
    if (credit := rules.late_credit) and parcel["days_late"] > (rules.late_after_days or 0):
        chat.call("issue_store_credit", customer_id=order["customer_id"], amount=credit)
        said += chat.say(f" For the delay, you have {credit:.2f} in store credit.", f"已补偿您 {credit:.2f} 元余额。")
    return said


def not_received(chat: Chat) -> str:
    said = track(chat)
    return f"{said} {chat.escalate('logistics')}" if chat.rules.traces_parcels else said


def reschedule(chat: Chat) -> str:
    pattern = rf".*(?:(?:周|星期)([{''.join(_WEEKDAYS)}])|({'|'.join(_WEEKDAYS.values())}))"  # the last day named
    wanted = chat.need(pattern, "which day suits you", "您哪天方便")
    order_id = find_order(chat)["order_id"]
    other_days = chat.call("track_shipment", order_id=order_id).get("other_days", {})
    day = other_days.get(_WEEKDAYS.get(wanted, wanted.title()))
    if day is None:
        return chat.say("Sorry, the carrier cannot come that day.", "抱歉，快递那天无法派送。")
    chat.call("reschedule_delivery", order_id=order_id, day=day)
    return chat.say(f"It will now be delivered on {day}.", f"已为您改到 {day} 派送。")


def _orders_meant(chat: Chat) -> list[str]:
    if chat.find(r"everything|(?:all|every) (?:of )?(?:my )?order|所有|全部"):
        return unshipped_orders(chat)
    return [find_order(chat)["order_id"]]


def _make_good(chat: Chat, order: Json) -> str:
    if chat.find(r"refund|money back|退款"):
        return pay_refund(chat, order, "LOST_IN_TRANSIT")
    if chat.find(r"still (?:want|need)|replace|补发"):
        return send_replacement(chat, order["order_id"], find_item(chat, order)["sku"])
    return chat.say("Would you like a replacement or a refund?", "请问您想要补发还是退款？")
