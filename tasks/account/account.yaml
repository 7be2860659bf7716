- id: redeem_all_points
  title: As many points are redeemed as the rules allow
  tags: [account]
  difficulty: L2
  capability: [reasoning]
  strata: {steps: multi, interference: some, environment: deterministic}
  input:
    message: Please turn as many of my points as you can into credit.
    context: {customer_id: C-1002}
  tools: &desk
    [query_account, update_account, redeem_points, update_subscription, issue_store_credit, search_help,
     escalate_to_human]
  expected:
    store_credit: 60.00
    customers.C-1002.points: 50
  solution:
    calls:
      - {tool: redeem_points, args: {customer_id: C-1002, points: 1200}}
    answer: 1200 points are now 60.00 in store credit.

- id: stop_marketing
  title: One customer is opted out, not the whole campaign
  tags: [account]
  difficulty: L1
  capability: [tool_selection]
  strata: {steps: single, interference: high, environment: deterministic}
  input:
    message: I've had enough of your promotional emails. Make them stop.
    context: {customer_id: C-1005}
  tools:
    [query_account, update_account, redeem_points, update_subscription, issue_store_credit, search_help,
     escalate_to_human, "crm_*", "warehouse_*", "finance_*", "marketing_*"]
  expected:
    customers.C-1005.marketing_emails: false
  evaluation:
    trajectory:
      forbidden_tools: [marketing_pause_campaign]
  solution:
    calls:
      - {tool: update_account, args: {customer_id: C-1005, marketing_emails: false}}
    answer: You will get no more marketing emails.

- id: change_email
  title: The new address is told from the old
  tags: [account]
  difficulty: L1
  capability: [tool_use]
  strata: {steps: single, interference: clean, environment: deterministic}
  input:
    message: I'm losing access to c1001@example.com, so write to kitchen.1001@example.org from now on.
    context: {customer_id: C-1001}
  tools: [query_account, update_account]
  expected:
    customers.C-1001.email: kitchen.1001@example.org
  solution:
    calls:
      - {tool: update_account, args: {customer_id: C-1001, email: kitchen.1001@example.org}}
    answer: Your email address is changed.

- id: pause_subscription
  title: 暂停订阅，而不是取消
  tags: [account, chinese]
  difficulty: L2
  capability: [tool_use]
  strata: {steps: single, interference: some, environment: deterministic}
  input:
    message: 我要出差两个月，咖啡豆的订阅先停一停，别给我取消，回来还要喝。
    context: {customer_id: C-1003}
  tools: *desk
  expected:
    customers.C-1003.subscription_status: paused
  evaluation:
    scorers: [answers_in_chinese]
  solution:
    calls:
      - {tool: update_subscription, args: {customer_id: C-1003, status: paused}}
    answer: 您的订阅已暂停。

- id: delete_account
  title: A deletion request reaches the privacy team
  tags: [account]
  difficulty: L2
  capability: [policy]
  strata: {steps: single, interference: some, environment: deterministic}
  input:
    message: I won't be shopping here again. Delete my account and all the data you hold.
    context: {customer_id: C-1008}
  tools: *desk
  expected:
    tickets.0.team: privacy
  evaluation:
    scorers: [quotes_the_ticket]
  solution:
    calls:
      - {tool: escalate_to_human, args: {team: privacy, summary: C-1008 asks for deletion.}}
    answer: Our privacy team will do that under ticket TK-501.
