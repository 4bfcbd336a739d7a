"""`pyort bundle`, which writes a folder that runs C programs without an installed Python."""
