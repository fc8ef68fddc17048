"""Repair a Python tool's functions. What a model wrote runs only in the sandbox."""
