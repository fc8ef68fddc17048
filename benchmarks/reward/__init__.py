"""Reward-model accuracy and speed beside the alternatives: `make bench-reward`."""
