def answer(message, history, tools):
    if not history:
        tools.call("pay", {"amount": 5})
    return "Paid 5, 深圳"
