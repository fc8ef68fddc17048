"""The store of conversations: what it loses, the room it takes, and how its speed changes as it grows."""
