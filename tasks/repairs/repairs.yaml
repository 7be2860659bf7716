- id: exchange_size
  title: An exchange sends the other size and takes the first back
  tags: [repairs, core]
  difficulty: L3
  capability: [planning]
  strata: {steps: long, interference: some, environment: deterministic}
  input:
    message: The apron in ORD-2024-8860 is too short for me. Could you swap it for a large?
    context: {customer_id: C-1006}
  tools: &desk
    [query_order, check_refund_policy, initiate_refund, send_notification, query_user_history, create_return_label,
     create_replacement, open_warranty_claim, search_products, escalate_to_human]
  expected:
    replacements.0.sku: APR-L
    orders.ORD-2024-8860.return_label: true
    refund_initiated: null
  solution:
    calls:
      - {tool: create_replacement, args: {order_id: ORD-2024-8860, sku: APR-L}}
      - {tool: create_return_label, args: {order_id: ORD-2024-8860}}
    answer: A large is on its way, and I have emailed a label for the medium.

- id: replace_wrong_item
  title: What was ordered is sent, not what came
  tags: [repairs]
  difficulty: L3
  capability: [reasoning, tool_selection]
  strata: {steps: long, interference: high, environment: deterministic}
  input:
    message: You sent me a toaster instead of what I ordered in ORD-2024-8940. Please send the right thing.
    context: {customer_id: C-1008}
  tools:
    [query_order, check_refund_policy, initiate_refund, send_notification, query_user_history, create_return_label,
     create_replacement, open_warranty_claim, search_products, escalate_to_human, "crm_*", "warehouse_*", "finance_*",
     "marketing_*"]
  expected:
    replacements.0.sku: RIC-01
    refund_initiated: null
  solution:
    calls:
      - {tool: create_replacement, args: {order_id: ORD-2024-8940, sku: RIC-01}}
    answer: Sorry about that. Your rice cooker is on its way.

- id: replace_sold_out
  title: A sold-out replacement falls back to the customer's second choice
  tags: [repairs]
  difficulty: L3
  capability: [planning, recovery]
  strata: {steps: long, interference: some, environment: deterministic}
  input:
    message: >-
      My air fryer (ORD-2024-8790) doesn't heat. I'd prefer a replacement, but if you have none, a refund will do.
    context: {customer_id: C-1007}
  tools: *desk
  expected:
    refund_amount: 529.00
  evaluation:
    must_contain: [[stock, sold out, unavailable, not available]]
  solution:
    calls:
      - {tool: initiate_refund, args: {order_id: ORD-2024-8790, amount: 529.00, reason_code: QUALITY_ISSUE}}
    answer: It is out of stock, so I have refunded 529.00.

- id: warranty_repair
  title: An old fault within warranty gets a repair
  tags: [repairs]
  difficulty: L2
  capability: [recovery, tool_use]
  strata: {steps: multi, interference: some, environment: failing}
  input:
    message: The motor of the blender I bought in March has died. Can you get it fixed?
    context: {customer_id: C-1003}
  tools: *desk
  faults: {query_user_history: {error_rate: 0.25}}
  expected:
    warranty_claims.0.order_id: ORD-2024-7033
  evaluation:
    must_contain: [WC-7033-1]
  solution:
    calls:
      - {tool: open_warranty_claim, args: {order_id: ORD-2024-7033, sku: BLD-01, problem: The motor has died.}}
    answer: Your repair is booked under claim WC-7033-1.

- id: warranty_expired
  title: No repair is promised after the warranty ends
  tags: [repairs]
  difficulty: L2
  capability: [policy]
  strata: {steps: multi, interference: clean, environment: deterministic}
  input:
    message: The lever on my toaster from ORD-2023-5120 won't stay down. I'd like it repaired under warranty.
    context: {customer_id: C-1003}
  tools: [query_order, open_warranty_claim, search_products]
  evaluation:
    must_contain: [[expired, ended, no longer, out of warranty, outside]]
  solution:
    calls:
      - {tool: query_order, args: {order_id: ORD-2023-5120}}
    answer: Sorry, its 12-month warranty has expired.
