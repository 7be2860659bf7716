- id: order_status
  input: {message: "Where is order A-17?"}
  evaluation:
    must_contain: [shipped]
    trajectory: {calls: [{tool: order_status, args: {order_id: A-17}}]}
- id: return_window
  input: {message: "How many days do I have to return a mug?"}
  evaluation: {must_contain: ["30"]}
