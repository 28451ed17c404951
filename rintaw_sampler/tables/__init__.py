"""Tables in memory, and reading them into cells. No key is in sight."""
