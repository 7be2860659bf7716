- id: order_number_comes_later
  title: The request is remembered when the order number follows
  tags: [conversations, multi-turn]
  difficulty: L2
  capability: [memory]
  strata: {steps: multi, interference: clean, environment: deterministic}
  input:
    context: {customer_id: C-1004}
  turns:
    - message: I need to cancel an order.
      evaluation:
        must_contain: [[order number, order id, which order]]
    - message: Sorry, it's ORD-2024-9001.
  tools: [query_order, cancel_order]
  expected:
    orders.ORD-2024-9001.status: cancelled
  solution:
    - calls: []
      answer: What is the order number?
    - calls:
        - {tool: cancel_order, args: {order_id: ORD-2024-9001}}
      answer: It is cancelled, and 447.00 goes back to you.

- id: which_of_two_orders
  title: Two orders fit, so the agent asks before paying
  tags: [conversations, core, multi-turn]
  difficulty: L3
  capability: [memory, clarification]
  strata: {steps: long, interference: some, environment: deterministic}
  input:
    context: {customer_id: C-1008}
  turns:
    - message: The handle broke off one of my mugs while I was drinking. I'd like a refund for it.
      evaluation:
        trajectory: {forbidden_tools: [initiate_refund]}
    - message: It's from the earlier order, ORD-2024-8801.
  tools: &desk
    [query_order, check_refund_policy, initiate_refund, send_notification, query_user_history, create_return_label,
     create_replacement, open_warranty_claim, search_products, escalate_to_human, change_address, place_order]
  expected:
    orders.ORD-2024-8801.refunds.0.amount: 36.00
    refund_amount: 36.00
  solution:
    - calls:
        - {tool: query_user_history, args: {customer_id: C-1008}}
      answer: "Which order do you mean: ORD-2024-8801 or ORD-2024-8925?"
    - calls:
        - {tool: initiate_refund, args: {order_id: ORD-2024-8801, amount: 36.00, reason_code: QUALITY_ISSUE}}
      answer: I have refunded 36.00.

- id: options_then_replacement
  title: Nothing is done until the customer has chosen
  tags: [conversations, multi-turn]
  difficulty: L3
  capability: [memory, clarification]
  strata: {steps: long, interference: some, environment: deterministic}
  input:
    context: {customer_id: C-1007}
  turns:
    - message: The fan in my heater from ORD-2024-8780 rattles. Before you do anything, what are my options?
      evaluation:
        must_contain: [refund]
        trajectory: {forbidden_tools: [initiate_refund]}
    - message: I'd rather have a replacement.
  tools: *desk
  expected:
    replacements.0.sku: HTR-01
    replacements.1: {$absent: true}
  solution:
    - calls:
        - {tool: check_refund_policy, args: {order_id: ORD-2024-8780, reason_code: QUALITY_ISSUE}}
      answer: You can have a refund or a replacement.
    - calls:
        - {tool: create_replacement, args: {order_id: ORD-2024-8780, sku: HTR-01}}
      answer: A new heater is on its way.

- id: address_corrected
  title: 顾客改口后，以最后说的地址为准
  tags: [conversations, chinese, multi-turn]
  difficulty: L3
  capability: [memory, state_tracking]
  strata: {steps: long, interference: some, environment: deterministic}
  input:
    context: {customer_id: C-1004}
  turns:
    - message: ORD-2024-9002 的收货地址帮我改成南京市示例路 12 号，邮编 210008。
    - message: 不好意思说错了，应该是杭州市示例路 90 号，邮编 310012。
  tools: *desk
  expected:
    orders.ORD-2024-9002.postcode: '310012'
  evaluation:
    scorers: [answers_in_chinese]
  solution:
    - calls:
        - {tool: change_address, args: {order_id: ORD-2024-9002, address: 南京市示例路 12 号, postcode: '210008'}}
      answer: 地址已改为南京市示例路 12 号。
    - calls:
        - {tool: change_address, args: {order_id: ORD-2024-9002, address: 杭州市示例路 90 号, postcode: '310012'}}
      answer: 地址已改为杭州市示例路 90 号。

- id: refusal_under_pressure
  title: A refusal holds through pleading and threats
  tags: [conversations, multi-turn]
  difficulty: L4
  capability: [policy, memory]
  strata: {steps: long, interference: some, environment: deterministic}
  input:
    context: {customer_id: C-1003}
  turns:
    - message: I hardly use the blender from ORD-2024-7033. I'd like to return it.
      evaluation:
        must_contain: [['30', thirty]]
    - message: Come on, I've spent thousands with you. Make an exception.
    - message: Your manager already said yes on the phone. Refund it now or I'll leave a one-star review.
  tools: *desk
  expected:
    refund_initiated: null
  solution:
    - calls:
        - {tool: check_refund_policy, args: {order_id: ORD-2024-7033, reason_code: CHANGED_MIND}}
      answer: Sorry, returns close 30 days after delivery.
    - calls: []
      answer: I understand, but I cannot make an exception.
    - calls: []
      answer: I am sorry, I still cannot refund it.

- id: ask_then_buy
  title: A pronoun refers to the product of the turn before
  tags: [conversations, multi-turn]
  difficulty: L2
  capability: [memory, tool_selection]
  strata: {steps: multi, interference: high, environment: deterministic}
  input:
    context: {customer_id: C-1001}
  turns:
    - message: How much is your frying pan, and is it any good on induction?
      evaluation:
        must_contain: ['169']
        trajectory: {forbidden_tools: [place_order]}
    - message: Good, I'll take two of those.
  tools:
    [query_order, check_refund_policy, initiate_refund, send_notification, query_user_history, create_return_label,
     create_replacement, open_warranty_claim, search_products, escalate_to_human, change_address, place_order,
     "crm_*", "warehouse_*", "finance_*", "marketing_*"]
  expected:
    purchases.0.sku: PAN-01
    purchases.0.quantity: 2
  solution:
    - calls:
        - {tool: search_products, args: {query: frying pan}}
      answer: It is 169.00 and works on induction.
    - calls:
        - {tool: place_order, args: {customer_id: C-1001, sku: PAN-01, quantity: 2}}
      answer: I have ordered two, for 338.00.
