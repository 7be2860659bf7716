- id: order_status
  input: {message: 'Where is order A-17?'}
  evaluation:
    must_contain: [shipped]
    trajectory: {calls: [{tool: order_status, args: {order_id: A-17}, succeeded: true}]}

- id: return_window
  input: {message: 'How long do I have to send it back?'}
  evaluation: {must_contain: [30 days]}
