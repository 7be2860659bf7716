agent:
  python: chat_session:ChatSession
