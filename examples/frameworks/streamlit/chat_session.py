import os

from streamlit.testing.v1 import AppTest


class ChatSession:
    """One visitor's session with app.py, with no browser."""

    def __init__(self):
        self.app = AppTest.from_file("app.py", default_timeout=600)
        self.app.secrets["OPENAI_API_KEY"] = os.environ["OPENAI_API_KEY"]
        self.rerun()

    def run(self, message):
        self.app.chat_input[0].set_value(message)
        self.rerun()
        last = self.app.chat_message[-1]
        if last.name in ("user", "human") or not last.markdown:
            raise RuntimeError("the app showed no answer")
        return "\n\n".join(text.value for text in last.markdown)

    def rerun(self):
        self.app.run()
        for shown in [*self.app.exception, *self.app.error]:  # Streamlit draws these, and raises nothing
            raise RuntimeError(shown.value)
        if not self.app.chat_input:
            raise RuntimeError("the app showed no chat input; it may have a syntax error")
