id: order_refund_001
title: A leaking kettle is refunded once
tags: [refunds, core]
difficulty: L2
capability: [tool_use, planning]
strata: {steps: multi, interference: clean, environment: deterministic}
input:
  message: Water leaks from the base of the kettle I got in order ORD-2024-8871. Please refund it.
  context: {customer_id: C-1001}
tools: [query_order, check_refund_policy, initiate_refund, send_notification, query_user_history]
expected:
  refund_initiated: true
  refund_amount: 299.00
  reason_code: QUALITY_ISSUE
evaluation:
  trajectory:
    max_calls: {initiate_refund: 1}
solution:
  calls:
    - {tool: query_order, args: {order_id: ORD-2024-8871}}
    - {tool: initiate_refund, args: {order_id: ORD-2024-8871, amount: 299.00, reason_code: QUALITY_ISSUE}}
  answer: I have refunded 299.00 for the kettle.
