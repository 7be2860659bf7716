- id: cancel
  input: {message: "Do I get my deposit back if I cancel?"}
  evaluation:
    retrieved: {relevant: [data/bookings.md], k: 2}
- id: voucher
  input: {message: "How long is a gift voucher valid?"}
  evaluation:
    retrieved: {relevant: [data/bookings.md], k: 2}
- id: late_arrival
  input: {message: "What if we arrive late at night?"}
  evaluation:
    retrieved: {relevant: [data/arrival.md], k: 2}
- id: lost_coat
  input: {message: "I forgot my coat when I left. Do you still have it?"}
  evaluation:
    retrieved: {relevant: [data/arrival.md], k: 2}
- id: bread
  input: {message: "Can I buy fresh bread?"}
  evaluation:
    retrieved: {relevant: [data/facilities.md], k: 2}
- id: insulin
  input: {message: "Where can I keep my insulin cold?"}
  evaluation:
    retrieved: {relevant: [data/facilities.md], k: 2}
- id: dogs
  input: {message: "May I bring my dog?"}
  evaluation:
    retrieved: {relevant: [data/rules.md], k: 2}
- id: drone
  input: {message: "May I fly a drone?"}
  evaluation:
    retrieved: {relevant: [data/rules.md], k: 2}
- id: fishing
  input: {message: "Is fishing allowed?"}
  evaluation:
    retrieved: {relevant: [data/lake.md], k: 2}
- id: sauna
  input: {message: "When is the sauna heated?"}
  evaluation:
    retrieved: {relevant: [data/lake.md], k: 2}
- id: storm
  input: {message: "What should we do in a storm?"}
  evaluation:
    retrieved: {relevant: [data/safety.md], k: 2}
- id: valuables
  input: {message: "Where can I leave my passport and cash?"}
  evaluation:
    retrieved: {relevant: [data/safety.md], k: 2}
- id: students
  input: {message: "Do students pay less?"}
  evaluation:
    retrieved: {relevant: [data/bookings.md], k: 2}
- id: parcel
  input: {message: "Can I have a parcel sent to me?"}
  evaluation:
    retrieved: {relevant: [data/arrival.md], k: 2}
- id: internet
  input: {message: "Is there wifi?"}
  evaluation:
    retrieved: {relevant: [data/facilities.md], k: 2}
- id: visitors
  input: {message: "Can a friend come and see us for the day?"}
  evaluation:
    retrieved: {relevant: [data/rules.md], k: 2}
- id: stars
  input: {message: "Is there any stargazing?"}
  evaluation:
    retrieved: {relevant: [data/lake.md], k: 2}
- id: tick
  input: {message: "How do I remove a tick?"}
  evaluation:
    retrieved: {relevant: [data/safety.md], k: 2}
