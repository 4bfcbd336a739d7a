/* What pyort's extension modules have in common. They use the APIs of Python and numpy, where cffi would cost a
 * microsecond for each array. */
#pragma once

#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION /* numpy 1.26 added nothing to it. */
#define PY_ARRAY_UNIQUE_SYMBOL numpy_functions
#ifndef IMPORTS_NUMPY /* One file of each module defines this. */
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "lanes.h"

#define METHOD(prefix, name, kind) {#name, (PyCFunction)(void (*)(void))prefix##_##name, kind, NULL}

static inline bool has_arguments(Py_ssize_t given, Py_ssize_t expected) {
    return given == expected || PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", expected, given);
}

/* Adds a type to a module. The type lives as long as the process, so its objects need not release it. Without a GIL,
 * threads would compete for its count. */
static inline PyTypeObject *add_type(PyObject *module, PyType_Spec *specification) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(specification);
    return type && !PyModule_AddType(module, type) ? type : NULL;
}
