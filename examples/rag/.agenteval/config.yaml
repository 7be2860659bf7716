agent:
  python: app:engine
