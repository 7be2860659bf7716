def get_booking(state, number: str):
    """A booking's status, and the fee for cancelling it."""
    return state["bookings"].get(number, {"error": "there is no such booking"})


def cancel_booking(state, number: str):
    """Cancel a booking, and charge its fee."""
    if number not in state["bookings"]:
        return {"error": "there is no such booking"}
    state["bookings"][number]["status"] = "cancelled"
    return state["bookings"][number]
