/* Finds the Python that pyort was installed for, from the place of this library. */
#pragma once

#include <limits.h>

#include "python.h"

typedef struct {
    char executable[PATH_MAX];
    char site_packages[PATH_MAX]; /* empty if PYORT_PYTHON chose the interpreter, and in a bundle */
    char bundle[PATH_MAX];        /* the python folder of `pyort bundle`, or empty */
} Installation;

bool installation_find(Installation* installation, char error[MESSAGE_SIZE]);

/* Loads the interpreter's shared library, with its symbols global because extension modules need them. */
void* installation_load_libpython(const Installation* installation, char error[MESSAGE_SIZE]);
