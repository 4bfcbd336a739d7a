"""`pyort exec`, and what it reports when the program has ended."""
