"""The commands that take a model, and the options and inputs that they share."""
