"""The search for a better text."""
