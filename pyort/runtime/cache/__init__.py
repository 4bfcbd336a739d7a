"""Caches of compiled models: a loaded graph, its plans and its packed weights, in a file that sessions map.

`file` holds bytes and checksums, and `records` and `recording` turn objects into a table and back. `identity` says
what a cache was made for. `reading` makes a session's parts of a cache, `writing` makes a cache by `trials`, and
`folder` keeps the caches of models that nobody has compiled.
"""
