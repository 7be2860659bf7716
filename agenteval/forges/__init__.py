"""The comment on a pull or merge request, and the CI files that lead to it."""
