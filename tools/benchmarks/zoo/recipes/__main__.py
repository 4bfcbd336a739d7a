"""Builds the models that the command line names. One that fails doesn't stop the others."""

import logging
import sys
import traceback
import warnings

from benchmarks.zoo.recipes.cache import built
from benchmarks.zoo.recipes.stand_ins import prepare_torchvision


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    prepare_torchvision()
    for name in names:
        try:
            built(name)
        except Exception:
            traceback.print_exc(limit=-4)
            print(f"{name} could not be built", flush=True)


main(sys.argv[1:])
