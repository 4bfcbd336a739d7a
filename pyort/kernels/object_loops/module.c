/* The module's definition, and the maps that ZipMap gives. */
#include "objects.h"

/* Copying a dict that has the keys spares each map its growing. */
static PyObject *map_of(PyObject *model, PyObject *keys, const int64_t *columns, Py_ssize_t width, const char *row,
                        bool is_double) {
    PyObject *map = PyDict_Copy(model);
    for (Py_ssize_t index = 0; map && index < width; index++) {
        const int64_t column = columns[index];
        PyObject *value = PyFloat_FromDouble(is_double ? ((const double *)row)[column] : ((const float *)row)[column]);
        PyObject *key = value ? PyTuple_GetItem(keys, index) : NULL;
        if (!key || PyDict_SetItem(map, key, value)) Py_CLEAR(map);
        Py_XDECREF(value);
    }
    return map;
}

FUNCTION(zip_maps) {
    const char *columns = has_arguments(argument_count, 4) ? PyBytes_AsString(arguments[3]) : NULL;
    if (!columns) return NULL;
    const bool is_double = !PyArray_Check(arguments[0]) || PyArray_TYPE((PyArrayObject *)arguments[0]) != NPY_FLOAT32;
    PyArrayObject *x = dense_array(arguments[0], is_double ? NPY_FLOAT64 : NPY_FLOAT32);
    if (!x) return NULL;
    const int rank = PyArray_NDIM(x);
    const Py_ssize_t width = PyBytes_Size(arguments[3]) / 8, rows = rank == 2 ? PyArray_DIM(x, 0) : 1;
    const bool fits = (rank == 1 || rank == 2) && PyArray_DIM(x, rank - 1) == width;
    PyObject *maps = fits ? PyList_New(rows) : PyErr_Format(PyExc_ValueError, "expected rows of %zd scores", width);
    for (Py_ssize_t row = 0; maps && row < rows; row++) {
        const char *scores = PyArray_BYTES(x) + row * width * (is_double ? 8 : 4);
        PyObject *map = map_of(arguments[1], arguments[2], (const int64_t *)columns, width, scores, is_double);
        if (!map || PyList_SetItem(maps, row, map)) Py_CLEAR(maps);
    }
    Py_DECREF((PyObject *)x);
    return maps;
}

PyMODINIT_FUNC PyInit__objects(void) {
#define LISTED(name) METHOD(objects, name, METH_FASTCALL),
    static PyMethodDef methods[] = {EACH_FUNCTION(LISTED){0}};
    static PyModuleDef_Slot steps[] = {NEEDS_NO_GIL{0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pyort.kernels._objects", .m_methods = methods,
                                     .m_slots = steps};
    return PyModuleDef_Init(&definition);
}
