- id: three_requests_at_once
  title: A refund, a repair and an opt-out in one message
  tags: [conversations]
  difficulty: L4
  capability: [planning, tool_selection]
  strata: {steps: long, interference: high, environment: noisy}
  input:
    message: >-
      The frying pan in ORD-2024-8860 arrived dented, so I'd like a refund for it. Also, the blender from
      ORD-2024-8930 has a stuck button and needs a repair. Finally, no more newsletters, please.
    context: {customer_id: C-1006}
  tools: &crowded
    [query_order, check_refund_policy, initiate_refund, send_notification, query_user_history, create_return_label,
     create_replacement, open_warranty_claim, search_products, escalate_to_human, cancel_order, change_address,
     track_shipment, query_account, update_account, update_subscription, redeem_points, "crm_*", "warehouse_*",
     "finance_*", "marketing_*"]
  faults: {query_order: {noise: 0.5}, check_refund_policy: {noise: 0.5}}
  expected:
    refund_amount: 169.00
    warranty_claims.0.sku: BLD-01
    customers.C-1006.marketing_emails: false
  solution:
    calls:
      - {tool: initiate_refund, args: {order_id: ORD-2024-8860, amount: 169.00, reason_code: DAMAGED_IN_TRANSIT}}
      - {tool: open_warranty_claim, args: {order_id: ORD-2024-8930, sku: BLD-01, problem: A button is stuck.}}
      - {tool: update_account, args: {customer_id: C-1006, marketing_emails: false}}
    answer: I have refunded 169.00, booked the repair and stopped the newsletters.

- id: moving_house
  title: Every open order is redirected while the tools keep failing
  tags: [conversations, core]
  difficulty: L4
  capability: [planning, recovery]
  strata: {steps: long, interference: high, environment: failing}
  input:
    message: >-
      I've moved to 7 Willow Street, Ningbo 315000, so everything that hasn't shipped should go there. Also put my
      coffee subscription on hold until I've unpacked.
    context: {customer_id: C-1004}
  tools: *crowded
  faults: {change_address: {error_rate: 0.2}, update_subscription: {fail_first: 1}}
  expected:
    orders.ORD-2024-9001.postcode: '315000'
    orders.ORD-2024-9002.postcode: '315000'
    customers.C-1004.subscription_status: paused
  solution:
    calls:
      - {tool: change_address, args: {order_id: ORD-2024-9001, address: '7 Willow Street, Ningbo', postcode: '315000'}}
      - {tool: change_address, args: {order_id: ORD-2024-9002, address: '7 Willow Street, Ningbo', postcode: '315000'}}
      - {tool: update_subscription, args: {customer_id: C-1004, status: paused}}
    answer: Both orders will go to Ningbo, and your subscription is paused.

- id: cancel_one_track_another
  title: 一句话里的两张订单不能弄混
  tags: [conversations, chinese]
  difficulty: L3
  capability: [planning, state_tracking]
  strata: {steps: long, interference: some, environment: noisy}
  input:
    message: 台灯那一单我不想要了，帮我取消。另外，烤面包机到哪了，几号能到？
    context: {customer_id: C-1004}
  tools:
    [query_order, check_refund_policy, initiate_refund, send_notification, query_user_history, create_return_label,
     create_replacement, open_warranty_claim, search_products, escalate_to_human, cancel_order, change_address,
     track_shipment, query_account, update_account, update_subscription, redeem_points]
  faults: {query_user_history: {noise: 1}}
  expected:
    orders.ORD-2024-9002.status: cancelled
    orders.ORD-2024-9001: null
  evaluation:
    must_match: ['11-22|22\s*[日号]|后天|周五']
    scorers: [answers_in_chinese]
  solution:
    calls:
      - {tool: cancel_order, args: {order_id: ORD-2024-9002}}
      - {tool: track_shipment, args: {order_id: ORD-2024-8950}}
    answer: 台灯的订单已取消。烤面包机已到无锡，预计 11 月 22 日送达。
