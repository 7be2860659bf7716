"""Run around each trial. They touch only the rows that carry its id."""

from database import transaction


def before(trial_id, state):
    rows = [(trial_id, room, day) for room, day in state.get("mine", {}).items()]
    rows += [(f"{trial_id}-other", room, day) for room, day in state.get("others", {}).items()]
    with transaction() as db:
        db.executemany("INSERT INTO bookings VALUES (?, ?, ?)", rows)


def read_state(trial_id):
    with transaction() as db:
        rows = db.execute("SELECT room, day FROM bookings WHERE guest = ?", (trial_id,)).fetchall()
    return {"mine": dict(rows), "held": len(rows)}


def after(trial_id):
    with transaction() as db:
        db.execute("DELETE FROM bookings WHERE guest IN (?, ?)", (trial_id, f"{trial_id}-other"))
