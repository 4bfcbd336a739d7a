"""This package holds the environment, the options and the sessions that both faces wrap."""
