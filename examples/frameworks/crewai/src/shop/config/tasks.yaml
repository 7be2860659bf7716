reply:
  description: >
    A customer writes: {question}
    Find out what they need to know.
  expected_output: One or two friendly sentences.
  agent: clerk
