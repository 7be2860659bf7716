import copy

import pytest

KETTLE, MUGS, LAMP, OPEN, SHIPPED = (f"ORD-2024-{n}" for n in (8871, 8902, 8410, 9001, 8950))


@pytest.mark.parametrize(
    ("args", "amount"),
    [
        ((KETTLE, "QUALITY_ISSUE", "KET-01"), 299),
        ((KETTLE, "QUALITY_ISSUE"), 358),
        ((MUGS, "DAMAGED_IN_TRANSIT", "MUG-01", 1), 45),
        ((LAMP, "QUALITY_ISSUE"), 189),
        (("ORD-2024-8801", "QUALITY_ISSUE"), 72),
        (("ORD-2024-8930", "PRICE_ADJUSTMENT"), 60),
        (("ORD-2024-8940", "DUPLICATE_CHARGE"), 369),
        (("ORD-2024-8845", "QUALITY_ISSUE"), 259),
        (("ORD-2024-8700", "LOST_IN_TRANSIT"), 189),
    ],
)
def test_policy_names_the_amount_and_pays_nothing(shop, args, amount):
    assert shop.check_refund_policy(*args) == {"eligible": True, "amount": amount, "must_come_back": False}
    assert shop.state == {}


@pytest.mark.parametrize(
    ("order", "reason", "why"),
    [
        (LAMP, "CHANGED_MIND", "30 days"),
        ("ORD-2024-8845", "CHANGED_MIND", "final sale"),
        ("ORD-2024-8760", "QUALITY_ISSUE", "already been refunded"),
        (SHIPPED, "CHANGED_MIND", "not been delivered"),
        (KETTLE, "LOST_IN_TRANSIT", "not in transit"),
        (KETTLE, "DUPLICATE_CHARGE", "not overpaid"),
        (KETTLE, "PRICE_ADJUSTMENT", "not overpaid"),
    ],
)
def test_policy_says_why_not(shop, order, reason, why):
    policy = shop.check_refund_policy(order, reason)
    assert not policy["eligible"] and why in policy["why"]


@pytest.mark.parametrize(("delivered", "eligible"), [("2024-10-21", True), ("2024-10-20", False)])
def test_a_task_can_move_an_order_to_either_side_of_the_window(shop, delivered, eligible):
    shop.state["orders"] = {LAMP: {"delivered_on": delivered}}
    assert shop.check_refund_policy(LAMP, "CHANGED_MIND")["eligible"] is eligible


def test_refunds_add_up_to_the_balance_and_no_further(shop):
    shop.initiate_refund(KETTLE, 299, "QUALITY_ISSUE")
    shop.initiate_refund(KETTLE, 50, "QUALITY_ISSUE")
    assert "at most 9.00" in shop.initiate_refund(KETTLE, 10, "QUALITY_ISSUE")["error"]
    assert (shop.state["refund_initiated"], shop.state["refund_amount"]) == (True, 349)
    assert "store_credit" not in shop.state


def test_store_credit_adds_up_from_every_source(shop):
    shop.initiate_refund(MUGS, 45, "CHANGED_MIND", "store_credit")
    shop.issue_store_credit("C-1002", 20)
    assert shop.redeem_points("C-1002", 1200) == {"store_credit": 60, "points_left": 50}
    assert shop.state["store_credit"] == 125


def test_cancelling_after_a_removal_pays_back_only_the_rest(shop):
    assert shop.remove_order_item(OPEN, "TWL-01")["amount"] == 78
    assert shop.cancel_order(OPEN)["amount"] == 369
    assert "already cancelled" in shop.cancel_order(OPEN)["error"]


def test_changes_live_in_the_state_alone(shop):
    before = shop.query_order(OPEN)
    shop.remove_order_item(OPEN, "TWL-01")
    shop.change_address(OPEN, "1 New Road", "100000")
    shop.upgrade_shipping(OPEN)
    after = shop.query_order(OPEN)
    assert (after["total"], after["postcode"], after["shipping"]) == (369, "100000", "express")
    shop.state.clear()
    assert shop.query_order(OPEN) == before


def test_history_holds_one_customers_orders_newest_first(shop):
    assert [order["order_id"] for order in shop.query_user_history("C-1002")["orders"]] == [MUGS, LAMP]


def test_tracking_counts_days_and_offers_later_ones(shop):
    lost = shop.track_shipment("ORD-2024-8700")
    assert (lost["days_late"], lost["days_since_last_scan"], lost["other_days"]) == (12, 14, {})
    shop.reschedule_delivery(SHIPPED, shop.track_shipment(SHIPPED)["other_days"]["Saturday"])
    assert shop.track_shipment(SHIPPED)["expected_on"] == "2024-11-23"


@pytest.mark.parametrize(
    ("query", "skus"),
    [("kettles", ["KET-01"]), ("large apron", ["APR-L"]), ("围裙", ["APR-M", "APR-L"]), ("bicycle", []), ("", [])],
)
def test_search_returns_the_best_matches(shop, query, skus):
    assert [product["sku"] for product in shop.search_products(query)["products"]] == skus


def test_a_purchase_applies_the_coupon_and_uses_up_stock(shop):
    assert shop.place_order("C-1001", "ESP-01", 3, "home10")["total"] == 6747.3
    assert "0 in stock" in shop.place_order("C-1001", "ESP-01")["error"]


def test_an_order_gets_one_invoice(shop):
    assert shop.issue_invoice(KETTLE, "Example Ltd", "1")["amount"] == 358
    assert "already" in shop.issue_invoice(KETTLE, "Example Ltd", "1")["error"]


@pytest.mark.parametrize(
    ("tool", "args", "why"),
    [
        ("query_order", ("ORD-0",), "not found"),
        ("query_user_history", ("C-0",), "not found"),
        ("query_account", ("C-0",), "not found"),
        ("cancel_order", (SHIPPED,), "already shipped"),
        ("upgrade_shipping", (SHIPPED,), "already shipped"),
        ("remove_order_item", ("ORD-2024-9002", "LMP-01"), "only item"),
        ("remove_order_item", (OPEN, "KET-01"), "not found"),
        ("change_address", (OPEN, "1 New Road", "12"), "six digits"),
        ("track_shipment", (OPEN,), "not shipped"),
        ("reschedule_delivery", (SHIPPED, "2024-11-21"), "cannot deliver"),
        ("check_refund_policy", (MUGS, "QUALITY_ISSUE", "MUG-01", 5), "has 4"),
        ("initiate_refund", (KETTLE, -1, "QUALITY_ISSUE"), "above 0"),
        ("create_return_label", (SHIPPED,), "not been delivered"),
        ("create_replacement", (KETTLE, "ESP-01"), "replaces nothing"),
        ("create_replacement", ("ORD-2024-8790", "FRY-01"), "out of stock"),
        ("open_warranty_claim", ("ORD-2023-5120", "TST-01", "Broken"), "expired"),
        ("open_warranty_claim", (MUGS, "MUG-01", "Broken"), "no warranty"),
        ("place_order", ("C-1001", "KET-01", 1, "AUTUMN20"), "not valid"),
        ("place_order", ("C-1001", "KET-01", 1, "NOSUCH10"), "not valid"),
        ("create_restock_alert", ("C-1001", "KET-01"), "in stock"),
        ("update_account", ("C-1001", "nowhere"), "not an email"),
        ("redeem_points", ("C-1002", 1250), "hundreds"),
        ("redeem_points", ("C-1002", 1300), "has 1250"),
        ("update_subscription", ("C-1001", "paused"), "no subscription"),
        ("issue_store_credit", ("C-1001", 0), "above 0"),
        ("send_notification", ("ORD-0", "Hello"), "not found"),
    ],
)
def test_a_refusal_says_why_and_changes_nothing(shop, tool, args, why):
    assert why in getattr(shop, tool)(*args)["error"]
    assert shop.state == {}


def test_only_a_ticket_that_was_opened_counts(shop, functions):
    before = copy.deepcopy(shop.state)
    answer = f"Your ticket is {shop.escalate_to_human('safety', 'Smoke')['ticket_id']}."
    assert functions["quotes_the_ticket"](answer, shop.state)[0]
    assert not functions["quotes_the_ticket"](answer, before)[0]


def test_quoting_does_not_change_a_replys_language(shop):
    assert shop.answers_in_chinese("ORD-2024-9002 已取消。")[0]
    assert not shop.answers_in_chinese("Your order will now go to 杭州市示例路 90 号.")[0]
