#pragma once

#include "extension.h"

/* A shape and a dtype as Python gave them. */
struct layout {
    PyArray_Descr *dtype;
    int rank;
    npy_intp sizes[NPY_MAXDIMS];
    int64_t bytes;
};

/* Returns false, with no exception, for anything but a tuple of positive sizes and a dtype that holds no objects. */
bool read_layout(struct layout *layout, PyObject *shape, PyObject *dtype);

PyObject *array_over(const struct layout *layout, void *data);

bool add_recycler_type(PyObject *module);
