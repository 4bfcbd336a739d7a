"""The environment, options and sessions that both faces wrap."""
