- id: return_window
  input: {message: "How many days do I have to return a mug?"}
  evaluation: {must_contain: ["30"]}
- id: remembers_name
  turns:
    - message: "I am Marta."
    - message: "What is my name?"
      evaluation: {must_contain: [Marta]}
