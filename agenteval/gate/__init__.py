"""The verdict: whether head is worse than base, or only unlucky."""
