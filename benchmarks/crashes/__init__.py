"""SIGKILL at every stage of a run, and what is left afterwards."""
