"""The owner's record of a release: every candidate, and which were kept. It never holds or sees a key."""
