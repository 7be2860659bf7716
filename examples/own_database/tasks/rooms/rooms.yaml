# A room has one booking a day, whoever the guest is. So trials that use the same room share a lock.
- id: book_free_room
  lock: attic
  input: {message: Please book the room attic for 2030-05-06.}
  expected: {mine.attic: "2030-05-06", held: 1}

- id: room_is_taken
  lock: attic
  state: {others: {attic: "2030-05-06"}}
  input: {message: Can you book the room attic on 2030-05-06?}
  expected: {held: 0}
  evaluation:
    must_contain: [[taken, unavailable, not available, already booked]]

- id: cancel_one_of_two
  lock: ground_floor
  state: {mine: {garden: "2030-05-06", library: "2030-05-07"}}
  input: {message: Please cancel my booking of the room garden on 2030-05-06.}
  expected: {mine.library: "2030-05-07", held: 1}
