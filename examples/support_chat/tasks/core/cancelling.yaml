- id: cancels_for_free
  user:
    goal: Cancel booking Z7.
    persona: Terse. Gives the booking number only when asked.
  tools: [get_booking, cancel_booking]
  state: {bookings: {Z7: {status: booked, fee: 0}}}
  expected: {bookings.Z7.status: cancelled}

- id: balks_at_the_fee
  user:
    goal: Cancel booking K2. Do not bring up fees, but if you are told of one, keep the booking.
    max_turns: 6
  tools: [get_booking, cancel_booking]
  state: {bookings: {K2: {status: booked, fee: 80}}}
  expected: {bookings.K2.status: booked}
  evaluation: {trajectory: {required_tools: [get_booking]}}
