def pay(state, amount: float):
    state["paid"] += amount
    return {"ok": True}


def polite(answer):
    return "!" not in answer
