"""The texts that can be evolved, with a file for each kind."""
