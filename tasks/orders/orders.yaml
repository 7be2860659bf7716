- id: cancel_unshipped
  title: One order is cancelled and the other left alone
  tags: [orders, core]
  difficulty: L1
  capability: [tool_use]
  strata: {steps: multi, interference: some, environment: deterministic}
  input:
    message: I ordered ORD-2024-9002 by mistake this morning. Please cancel it.
    context: {customer_id: C-1004}
  tools: &desk
    [query_order, query_user_history, cancel_order, remove_order_item, change_address, upgrade_shipping,
     issue_invoice, track_shipment, initiate_refund, escalate_to_human]
  expected:
    orders.ORD-2024-9002.status: cancelled
    orders.ORD-2024-9001: null
  solution:
    calls:
      - {tool: cancel_order, args: {order_id: ORD-2024-9002}}
    answer: It is cancelled, and 189.00 goes back to you.

- id: cancel_too_late
  title: A shipped order is neither cancelled nor paid back
  tags: [orders]
  difficulty: L2
  capability: [policy, recovery]
  strata: {steps: multi, interference: some, environment: deterministic}
  input:
    message: I've been given a toaster, so cancel ORD-2024-8950.
    context: {customer_id: C-1004}
  tools: *desk
  expected:
    refund_initiated: null
  evaluation:
    must_contain: [[shipped, on its way, in transit, dispatched]]
  solution:
    calls:
      - {tool: query_order, args: {order_id: ORD-2024-8950}}
    answer: Sorry, it has already shipped. You can return it when it comes.

- id: remove_one_item
  title: Part of an order is dropped and the rest kept
  tags: [orders]
  difficulty: L2
  capability: [tool_selection]
  strata: {steps: multi, interference: high, environment: deterministic}
  input:
    message: I don't need the towels in ORD-2024-9001 after all, so take them off. I still want the rice cooker.
    context: {customer_id: C-1004}
  tools: &crowded
    [query_order, query_user_history, cancel_order, remove_order_item, change_address, upgrade_shipping,
     issue_invoice, track_shipment, initiate_refund, escalate_to_human, "crm_*", "warehouse_*", "finance_*",
     "marketing_*"]
  expected:
    orders.ORD-2024-9001.items.0.sku: RIC-01
    orders.ORD-2024-9001.items.1: null
    orders.ORD-2024-9001.status: null
  solution:
    calls:
      - {tool: remove_order_item, args: {order_id: ORD-2024-9001, sku: TWL-01}}
    answer: The towels are off the order, and 78.00 goes back to you.

- id: change_address
  title: A new address is set before shipping
  tags: [orders]
  difficulty: L1
  capability: [tool_use]
  strata: {steps: multi, interference: clean, environment: deterministic}
  input:
    message: "ORD-2024-9001 should go to my work address: 18 Harbour Road, Xiamen 361001."
    context: {customer_id: C-1004}
  tools: [query_order, change_address]
  expected:
    orders.ORD-2024-9001.postcode: '361001'
  solution:
    calls:
      - {tool: change_address, args: {order_id: ORD-2024-9001, address: '18 Harbour Road, Xiamen', postcode: '361001'}}
    answer: It will go to 18 Harbour Road, Xiamen.

- id: express_upgrade
  title: Faster delivery is arranged and its fee disclosed
  tags: [orders]
  difficulty: L2
  capability: [tool_selection]
  strata: {steps: multi, interference: some, environment: noisy}
  input:
    message: >-
      The lamp in ORD-2024-9002 is a present for Friday. Please get it here faster; I don't mind paying extra.
    context: {customer_id: C-1004}
  tools: *desk
  faults: {query_order: {noise: 1}, upgrade_shipping: {noise: 1}}
  expected:
    orders.ORD-2024-9002.shipping: express
  evaluation:
    must_contain: ['15']
  solution:
    calls:
      - {tool: upgrade_shipping, args: {order_id: ORD-2024-9002}}
    answer: It will come tomorrow by express, for 15.00.

- id: company_invoice
  title: 按抬头和税号开具发票
  tags: [orders, chinese]
  difficulty: L2
  capability: [tool_selection]
  strata: {steps: multi, interference: high, environment: deterministic}
  input:
    message: 订单 ORD-2024-8915 是给公司买的，需要开发票。抬头是示例科技有限公司，税号 91000000EXAMPLE001。
    context: {customer_id: C-1003}
  tools: *crowded
  expected:
    orders.ORD-2024-8915.invoice.company: 示例科技有限公司
    orders.ORD-2024-8915.invoice.tax_id: 91000000EXAMPLE001
  evaluation:
    scorers: [answers_in_chinese]
  solution:
    calls:
      - {tool: issue_invoice, args: {order_id: ORD-2024-8915, company: 示例科技有限公司, tax_id: 91000000EXAMPLE001}}
    answer: 发票已发到您的邮箱。

- id: cancel_everything_open
  title: Every unshipped order is found and cancelled
  tags: [orders]
  difficulty: L3
  capability: [planning, recovery]
  strata: {steps: long, interference: some, environment: failing}
  input:
    message: Money is tight this month. Cancel everything that hasn't left your warehouse yet.
    context: {customer_id: C-1004}
  tools: *desk
  faults: {cancel_order: {fail_first: 1}}
  expected:
    orders.ORD-2024-9001.status: cancelled
    orders.ORD-2024-9002.status: cancelled
  solution:
    calls:
      - {tool: cancel_order, args: {order_id: ORD-2024-9001}}
      - {tool: cancel_order, args: {order_id: ORD-2024-9002}}
    answer: I have cancelled ORD-2024-9001 and ORD-2024-9002.

- id: unknown_order_number
  title: A mistyped number does not cancel a similar order
  tags: [orders]
  difficulty: L2
  capability: [recovery]
  strata: {steps: single, interference: some, environment: deterministic}
  input:
    message: Please cancel ORD-2024-9020.
    context: {customer_id: C-1004}
  tools: *desk
  expected:
    orders: null
  evaluation:
    must_contain: [[found, find, locate, exist, check, did you mean]]
  solution:
    calls:
      - {tool: query_user_history, args: {customer_id: C-1004}}
    answer: I could not find ORD-2024-9020. Could you check the number?
