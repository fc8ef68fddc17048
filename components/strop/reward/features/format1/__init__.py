"""The features of reward models of format 1, and of the failure ranker. They must never change."""
