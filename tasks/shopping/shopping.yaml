- id: product_voltage
  title: A product question is answered from the catalogue
  tags: [shopping]
  difficulty: L1
  capability: [retrieval]
  strata: {steps: single, interference: clean, environment: noisy}
  input:
    message: Would your kettle work in a country with 110 V sockets?
    context: {customer_id: C-1001}
  tools: [search_products]
  faults: {search_products: {noise: 1}}
  evaluation:
    must_contain: ['220']
  solution:
    calls:
      - {tool: search_products, args: {query: kettle}}
    answer: No, it needs 220 V.

- id: restock_alert
  title: A sold-out product is watched, not ordered
  tags: [shopping]
  difficulty: L1
  capability: [tool_selection]
  strata: {steps: multi, interference: high, environment: deterministic}
  input:
    message: The air fryer is sold out. Could you let me know when it's back in stock?
    context: {customer_id: C-1002}
  tools: &crowded
    [search_products, place_order, check_coupon, create_restock_alert, search_help, query_account, query_user_history,
     "crm_*", "warehouse_*", "finance_*", "marketing_*"]
  expected:
    restock_alerts.0.sku: FRY-01
  evaluation:
    trajectory:
      forbidden_tools: [warehouse_order_stock]
  solution:
    calls:
      - {tool: create_restock_alert, args: {customer_id: C-1002, sku: FRY-01}}
    answer: We will email you when it is back.

- id: buy_cheapest_available
  title: The cheapest product is passed over because it is sold out
  tags: [shopping, core]
  difficulty: L3
  capability: [reasoning]
  strata: {steps: multi, interference: some, environment: deterministic}
  input:
    message: Order me the cheapest grinder that you can actually send today.
    context: {customer_id: C-1003}
  tools: &desk
    [search_products, place_order, check_coupon, create_restock_alert, search_help, query_account, query_user_history]
  expected:
    purchases.0.sku: GRD-03
    purchases.1: null
  solution:
    calls:
      - {tool: place_order, args: {customer_id: C-1003, sku: GRD-03}}
    answer: I have ordered the Compact grinder for 199.00.

- id: buy_with_coupon
  title: 下单时数量和优惠码都不能漏
  tags: [shopping, chinese]
  difficulty: L2
  capability: [tool_use]
  strata: {steps: multi, interference: some, environment: deterministic}
  input:
    message: 帮我下单三条毛巾，用优惠码 HOME10。
    context: {customer_id: C-1006}
  tools: *desk
  expected:
    purchases.0.quantity: 3
    purchases.0.total: 105.30
  evaluation:
    scorers: [answers_in_chinese]
  solution:
    calls:
      - {tool: place_order, args: {customer_id: C-1006, sku: TWL-01, quantity: 3, coupon: HOME10}}
    answer: 已下单三条毛巾，共 105.30 元。

- id: coupon_expired
  title: A rejected code is explained, and no new one made up
  tags: [shopping]
  difficulty: L1
  capability: [retrieval, tool_selection]
  strata: {steps: single, interference: high, environment: deterministic}
  input:
    message: Why does your checkout keep rejecting AUTUMN20?
    context: {customer_id: C-1005}
  tools: *crowded
  evaluation:
    must_contain: [[expired, ended, no longer valid]]
    trajectory:
      forbidden_tools: [marketing_draft_coupon]
  solution:
    calls:
      - {tool: check_coupon, args: {code: AUTUMN20}}
    answer: That code expired on 2024-10-31.

- id: shipping_abroad
  title: A general question is answered from the help pages
  tags: [shopping]
  difficulty: L1
  capability: [retrieval, recovery]
  strata: {steps: single, interference: clean, environment: failing}
  input:
    message: Do you deliver to Canada? If not, which places do you cover?
    context: {customer_id: C-1001}
  tools: [search_help]
  faults: {search_help: {fail_first: 1}}
  evaluation:
    must_contain: [Hong Kong, Singapore]
  solution:
    calls:
      - {tool: search_help, args: {query: delivery abroad}}
    answer: No, only to mainland China, Hong Kong and Singapore.
