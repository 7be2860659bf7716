"""Answers campers' questions from the handbook in data/."""

import os

from llama_index.core import SimpleDirectoryReader, VectorStoreIndex
from llama_index.core.node_parser import SentenceSplitter
from llama_index.embeddings.openai import OpenAIEmbedding
from llama_index.llms.openai import OpenAI

CHUNK_SIZE = 96

embeddings = OpenAIEmbedding(
    model_name="all-MiniLM-L6-v2",
    api_base=os.environ.get("EMBEDDINGS_URL") or "http://127.0.0.1:8089/v1",
    api_key="unused",
)
index = VectorStoreIndex.from_documents(
    SimpleDirectoryReader("./data").load_data(),
    transformations=[SentenceSplitter(chunk_size=CHUNK_SIZE, chunk_overlap=0)],
    embed_model=embeddings,
)
retriever = index.as_retriever(similarity_top_k=2)
engine = index.as_query_engine(llm=OpenAI("gpt-5.4-mini"), similarity_top_k=2)
