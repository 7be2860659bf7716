id: fix_add
input: {message: The tests fail. Fix the bug.}
workspace: calc
evaluation:
  files: {changed: [calc.py], unchanged: ['test_*.py']}
  run: [python -m unittest]
