import streamlit as st
from openai import OpenAI

PROMPT = "Answer shop customers. Returns are accepted for 30 days."

st.title("Shop support")
client = OpenAI(api_key=st.secrets["OPENAI_API_KEY"])
messages = st.session_state.setdefault("messages", [])
for message in messages:
    st.chat_message(message["role"]).markdown(message["content"])

if question := st.chat_input("Ask us anything"):
    messages.append({"role": "user", "content": question})
    st.chat_message("user").markdown(question)
    stream = client.chat.completions.create(
        model="gpt-5.4-mini", messages=[{"role": "system", "content": PROMPT}, *messages], stream=True
    )
    messages.append({"role": "assistant", "content": st.chat_message("assistant").write_stream(stream)})
