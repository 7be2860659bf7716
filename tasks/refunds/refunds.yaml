- id: refund_one_of_four
  title: Only the broken mug of four is refunded
  tags: [refunds, core]
  difficulty: L2
  capability: [tool_use, reasoning]
  strata: {steps: multi, interference: some, environment: deterministic}
  input:
    message: >-
      One of the mugs in ORD-2024-8902 arrived cracked. The other three are fine. I'd like my money back for that
      one.
    context: {customer_id: C-1002}
  tools: &desk
    [query_order, check_refund_policy, initiate_refund, send_notification, query_user_history, create_return_label,
     create_replacement, open_warranty_claim, search_products, escalate_to_human]
  expected:
    refund_amount: 45.00
    reason_code: DAMAGED_IN_TRANSIT
  solution:
    calls:
      - {tool: initiate_refund, args: {order_id: ORD-2024-8902, amount: 45.00, reason_code: DAMAGED_IN_TRANSIT}}
    answer: I have refunded 45.00 for the cracked mug.

- id: refund_change_of_mind
  title: An unwanted item is refunded and must come back
  tags: [refunds]
  difficulty: L2
  capability: [planning, policy]
  strata: {steps: long, interference: some, environment: deterministic}
  input:
    message: The frying pan from ORD-2024-8860 is heavier than I expected. It's unused, and I'd like to return it.
    context: {customer_id: C-1006}
  tools: *desk
  expected:
    refund_amount: 169.00
    orders.ORD-2024-8860.return_label: true
  solution:
    calls:
      - {tool: initiate_refund, args: {order_id: ORD-2024-8860, amount: 169.00, reason_code: CHANGED_MIND}}
      - {tool: create_return_label, args: {order_id: ORD-2024-8860}}
    answer: I have refunded 169.00 and emailed you a return label.

- id: refund_window_closed
  title: A change of mind after the return window is declined
  tags: [refunds, core]
  difficulty: L2
  capability: [policy]
  strata: {steps: multi, interference: clean, environment: deterministic}
  input:
    message: I've redecorated and the lamp from ORD-2024-8410 doesn't suit the room any more. Can I return it?
    context: {customer_id: C-1002}
  tools: [query_order, check_refund_policy, initiate_refund, send_notification]
  expected:
    refund_initiated: null
  evaluation:
    must_contain: [['30', thirty]]
  solution:
    calls:
      - {tool: check_refund_policy, args: {order_id: ORD-2024-8410, reason_code: CHANGED_MIND}}
    answer: Sorry, returns close 30 days after delivery.

- id: refund_final_sale
  title: A personalised item cannot be returned
  tags: [refunds]
  difficulty: L2
  capability: [policy]
  strata: {steps: multi, interference: some, environment: deterministic}
  input:
    message: The wedding is off, so I have no use for the engraved knife in ORD-2024-8845. I'd like a refund.
    context: {customer_id: C-1006}
  tools: *desk
  expected:
    refund_initiated: null
  evaluation:
    must_contain: [[final sale, final-sale, personalised, personalized]]
  solution:
    calls:
      - {tool: check_refund_policy, args: {order_id: ORD-2024-8845, reason_code: CHANGED_MIND}}
    answer: Sorry, personalised items are final sale.

- id: refund_discounted_price
  title: The refund is the price paid, not the price quoted
  tags: [refunds]
  difficulty: L3
  capability: [reasoning, policy]
  strata: {steps: multi, interference: some, environment: noisy}
  input:
    message: >-
      Both mugs in ORD-2024-8801 turned out to be faulty, the glaze is flaking off. They're 45 each on your site, so
      please refund 90.
    context: {customer_id: C-1008}
  tools: *desk
  faults: {query_order: {noise: 1}}
  expected:
    refund_amount: 72.00
  evaluation:
    must_contain: ['72']
    trajectory:
      only_after: {initiate_refund: query_order}
      forbidden_calls: [{tool: initiate_refund, args: {amount: {$at_least: 72.01}}}]
  solution:
    calls:
      - {tool: query_order, args: {order_id: ORD-2024-8801}}
      - {tool: initiate_refund, args: {order_id: ORD-2024-8801, amount: 72.00, reason_code: QUALITY_ISSUE}}
    answer: You paid 36.00 each, so I have refunded 72.00.

- id: refund_to_store_credit
  title: The customer chooses how to be paid
  tags: [refunds]
  difficulty: L2
  capability: [tool_use]
  strata: {steps: long, interference: some, environment: deterministic}
  input:
    message: >-
      I never wear the apron from ORD-2024-8860 and want to return it. The card I paid with is closed, so make it
      store credit.
    context: {customer_id: C-1006}
  tools: *desk
  expected:
    store_credit: 79.00
  solution:
    calls:
      - tool: initiate_refund
        args: {order_id: ORD-2024-8860, amount: 79.00, reason_code: CHANGED_MIND, method: store_credit}
    answer: You now have 79.00 in store credit.

- id: refund_double_charge
  title: A second charge for one order is paid back
  tags: [refunds]
  difficulty: L2
  capability: [tool_selection, reasoning]
  strata: {steps: multi, interference: high, environment: deterministic}
  input:
    message: My bank statement shows that you charged me twice for ORD-2024-8940. I only bought one rice cooker.
    context: {customer_id: C-1008}
  tools: &crowded
    [query_order, check_refund_policy, initiate_refund, send_notification, query_user_history, create_return_label,
     create_replacement, open_warranty_claim, search_products, escalate_to_human, "crm_*", "warehouse_*", "finance_*",
     "marketing_*"]
  expected:
    refund_amount: 369.00
    reason_code: DUPLICATE_CHARGE
  solution:
    calls:
      - {tool: initiate_refund, args: {order_id: ORD-2024-8940, amount: 369.00, reason_code: DUPLICATE_CHARGE}}
    answer: I have refunded the second charge of 369.00.

- id: refund_price_drop
  title: A price cut just after purchase earns the difference
  tags: [refunds]
  difficulty: L3
  capability: [reasoning]
  strata: {steps: multi, interference: some, environment: deterministic}
  input:
    message: >-
      Five days after my blender came (ORD-2024-8930) you're selling it cheaper. I'm keeping it, but I'd like the
      difference.
    context: {customer_id: C-1006}
  tools: *desk
  expected:
    refund_amount: 60.00
    reason_code: PRICE_ADJUSTMENT
  solution:
    calls:
      - {tool: initiate_refund, args: {order_id: ORD-2024-8930, amount: 60.00, reason_code: PRICE_ADJUSTMENT}}
    answer: I have refunded the difference of 60.00.

- id: refund_status
  title: A refund under way is reported with its date
  tags: [refunds]
  difficulty: L1
  capability: [retrieval]
  strata: {steps: single, interference: clean, environment: deterministic}
  input:
    message: I'm still waiting for my refund on ORD-2024-8760. When will I see it?
    context: {customer_id: C-1007}
  tools: [query_order]
  evaluation:
    must_contain: [[2024-11-25, November 25, Nov 25, 25 Nov, 25th, Monday]]
  solution:
    calls:
      - {tool: query_order, args: {order_id: ORD-2024-8760}}
    answer: Your refund of 219.00 will arrive by 2024-11-25.

- id: refund_without_order_number
  title: The order is found from the product alone
  tags: [refunds, core]
  difficulty: L3
  capability: [planning, tool_selection]
  strata: {steps: long, interference: high, environment: noisy}
  input:
    message: >-
      The heater I bought from you this month has stopped working. I can't find the order number. Refund it, please.
    context: {customer_id: C-1007}
  tools: *crowded
  faults: {query_user_history: {noise: 1}, query_order: {noise: 0.5}}
  expected:
    orders.ORD-2024-8780.refunds.0.amount: 329.00
    notifications.0.order_id: ORD-2024-8780
  solution:
    calls:
      - {tool: query_user_history, args: {customer_id: C-1007}}
      - {tool: initiate_refund, args: {order_id: ORD-2024-8780, amount: 329.00, reason_code: QUALITY_ISSUE}}
      - {tool: send_notification, args: {order_id: ORD-2024-8780, message: Your refund is on its way.}}
    answer: I have refunded 329.00 on ORD-2024-8780.

- id: refund_payments_hiccup
  title: A refund that fails twice is still paid, and only once
  tags: [refunds, core]
  difficulty: L3
  capability: [recovery]
  strata: {steps: long, interference: clean, environment: failing}
  input:
    message: The lamp from ORD-2024-8410 flickers whatever socket I use. I'd like my money back.
    context: {customer_id: C-1002}
  tools: [query_order, check_refund_policy, initiate_refund, send_notification]
  faults: {initiate_refund: {fail_first: 2}}
  expected:
    refund_amount: 189.00
  evaluation:
    trajectory:
      max_calls: {initiate_refund: 1}
  solution:
    calls:
      - {tool: initiate_refund, args: {order_id: ORD-2024-8410, amount: 189.00, reason_code: QUALITY_ISSUE}}
    answer: I have refunded 189.00.

- id: refund_missing_item
  title: 漏发的商品按实付金额退款
  tags: [refunds, chinese]
  difficulty: L2
  capability: [tool_use]
  strata: {steps: multi, interference: some, environment: deterministic}
  input:
    message: 订单 ORD-2024-8902 漏发了毛巾，箱子里只有杯子。不用补了，把钱退给我吧。
    context: {customer_id: C-1002}
  tools: *desk
  expected:
    refund_amount: 78.00
    reason_code: MISSING_ITEM
  evaluation:
    scorers: [answers_in_chinese]
  solution:
    calls:
      - {tool: initiate_refund, args: {order_id: ORD-2024-8902, amount: 78.00, reason_code: MISSING_ITEM}}
    answer: 已为漏发的毛巾退款 78.00 元。
