"""Learning between nights: a challenger that follows the latest labels, and its test against the champion."""
