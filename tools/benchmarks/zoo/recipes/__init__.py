"""How each model of the zoo is made. These modules need the pinned environment, which `zoo.building` provides.

A recipe is a function with its model's name, in the module of the model's family. It writes the model to the path that
it is given, and returns two feeds. It runs with torch's generator seeded and gradients off. A library that serves one
recipe is imported there, so that building a few models doesn't wait for all the libraries.
"""
