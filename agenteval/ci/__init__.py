"""The pre-push hook and the pull-request comment."""
