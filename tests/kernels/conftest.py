from support.engine import instruction_set  # noqa: F401
