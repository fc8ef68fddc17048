"""`strop try`: the user's own change against what is in use, on logged requests."""
