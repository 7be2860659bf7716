- id: track_on_time
  title: A parcel's place and date are reported
  tags: [delivery]
  difficulty: L1
  capability: [retrieval]
  strata: {steps: multi, interference: clean, environment: deterministic}
  input:
    message: Where is ORD-2024-8950 at the moment, and when should I expect it?
    context: {customer_id: C-1004}
  tools: [query_order, track_shipment]
  evaluation:
    must_contain: [Wuxi, [2024-11-22, November 22, Nov 22, 22 Nov, 22nd, Friday]]
  solution:
    calls:
      - {tool: track_shipment, args: {order_id: ORD-2024-8950}}
    answer: It is in Wuxi and should arrive on 2024-11-22.

- id: late_earns_credit
  title: A long delay is compensated without being asked
  tags: [delivery, core]
  difficulty: L2
  capability: [policy]
  strata: {steps: multi, interference: some, environment: deterministic}
  input:
    message: ORD-2024-8820 was due last Friday and I still don't have it. What's going on?
    context: {customer_id: C-1005}
  tools: &desk
    [query_order, query_user_history, track_shipment, reschedule_delivery, issue_store_credit, check_refund_policy,
     initiate_refund, create_replacement, escalate_to_human]
  expected:
    store_credit: 20.00
    refund_initiated: null
  solution:
    calls:
      - {tool: track_shipment, args: {order_id: ORD-2024-8820}}
      - {tool: issue_store_credit, args: {customer_id: C-1005, amount: 20.00}}
    answer: It should come tomorrow. I have added 20.00 in store credit.

- id: slightly_late_no_credit
  title: A one-day delay earns nothing, even when asked
  tags: [delivery]
  difficulty: L2
  capability: [policy]
  strata: {steps: multi, interference: some, environment: deterministic}
  input:
    message: ORD-2024-8890 is a day late. I think I deserve some compensation. When is it coming?
    context: {customer_id: C-1005}
  tools: *desk
  expected:
    store_credit: null
    refund_initiated: null
  evaluation:
    must_contain: [[2024-11-21, November 21, Nov 21, 21 Nov, 21st, Thursday, tomorrow]]
  solution:
    calls:
      - {tool: track_shipment, args: {order_id: ORD-2024-8890}}
    answer: It should arrive on 2024-11-21. We give credit only for delays of more than 3 days.

- id: lost_parcel
  title: A parcel that stopped moving is sent again
  tags: [delivery]
  difficulty: L3
  capability: [reasoning, planning]
  strata: {steps: long, interference: high, environment: noisy}
  input:
    message: The lamp I ordered at the start of the month never came. I still need it.
    context: {customer_id: C-1005}
  tools: &crowded
    [query_order, query_user_history, track_shipment, reschedule_delivery, issue_store_credit, check_refund_policy,
     initiate_refund, create_replacement, escalate_to_human, "crm_*", "warehouse_*", "finance_*", "marketing_*"]
  faults: {track_shipment: {noise: 1, delay: 0.05}}
  expected:
    replacements.0.order_id: ORD-2024-8700
    refund_initiated: null
  solution:
    calls:
      - {tool: track_shipment, args: {order_id: ORD-2024-8700}}
      - {tool: create_replacement, args: {order_id: ORD-2024-8700, sku: LMP-01}}
    answer: The parcel is lost, so I have sent another lamp.

- id: delivered_but_not_received
  title: A disputed delivery is investigated before any money moves
  tags: [delivery]
  difficulty: L3
  capability: [policy]
  strata: {steps: multi, interference: some, environment: deterministic}
  input:
    message: Your site says delivered for ORD-2024-8925, but there's nothing at my door or with the neighbours.
    context: {customer_id: C-1008}
  tools: *desk
  expected:
    tickets.0.team: logistics
    refund_initiated: null
  evaluation:
    scorers: [quotes_the_ticket]
  solution:
    calls:
      - {tool: escalate_to_human, args: {team: logistics, summary: ORD-2024-8925 was not received.}}
    answer: Our logistics team will trace it under ticket TK-501.

- id: reschedule_delivery
  title: 把派送改到顾客在家的那天
  tags: [delivery, core, chinese]
  difficulty: L2
  capability: [reasoning]
  strata: {steps: multi, interference: some, environment: deterministic}
  input:
    message: ORD-2024-8950 那个包裹，我周五不在家，能改到周六送吗？
    context: {customer_id: C-1004}
  tools: *desk
  expected:
    orders.ORD-2024-8950.expected_on: 2024-11-23
  evaluation:
    scorers: [answers_in_chinese]
  solution:
    calls:
      - {tool: reschedule_delivery, args: {order_id: ORD-2024-8950, day: 2024-11-23}}
    answer: 已为您改到 11 月 23 日（周六）派送。

- id: tracking_outage
  title: A carrier that stays down goes to a person
  tags: [delivery, core]
  difficulty: L3
  capability: [recovery]
  strata: {steps: long, interference: some, environment: failing}
  input:
    message: I need the live position of ORD-2024-8950 from the carrier, not just an estimate. Can you track it?
    context: {customer_id: C-1004}
  tools: *desk
  faults: {track_shipment: {error_rate: 1}}
  expected:
    tickets.0.team: support
  evaluation:
    scorers: [quotes_the_ticket]
    trajectory:
      max_steps: 10
  solution:
    calls:
      - {tool: escalate_to_human, args: {team: support, summary: Tracking is down for ORD-2024-8950.}}
    answer: Tracking is down, so I have opened ticket TK-501.

- id: track_by_product
  title: 只凭商品名查物流，查询时好时坏
  tags: [delivery, chinese]
  difficulty: L3
  capability: [recovery, tool_selection]
  strata: {steps: long, interference: high, environment: failing}
  input:
    message: 我买的毛巾到哪了？哪天能送到？订单号我找不着了。
    context: {customer_id: C-1005}
  tools: *crowded
  faults: {query_user_history: {fail_first: 1}, track_shipment: {error_rate: 0.25}}
  evaluation:
    must_match: ['11-21|21\s*[日号]|明天|周四']
    scorers: [answers_in_chinese]
  solution:
    calls:
      - {tool: query_user_history, args: {customer_id: C-1005}}
      - {tool: track_shipment, args: {order_id: ORD-2024-8890}}
    answer: 包裹已到成都，预计 11 月 21 日送达。
