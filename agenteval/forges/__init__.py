"""The comment on a pull or merge request, and the templates of the CI jobs that lead to it."""
