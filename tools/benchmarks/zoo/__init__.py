"""The zoo: models as exporters, converters and quantizers really write them, each with two feeds.

`catalog` lists the models and reads them from the cache. `building` installs a pinned environment, and runs `recipes`
in it for the models that are missing. `report` races the models and prints the tables.
"""
