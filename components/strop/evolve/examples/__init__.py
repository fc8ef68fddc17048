"""What a text is evolved and tested on."""
