/* The module's definition, its views of arrays, and the maps that ZipMap gives. */
#include "objects.h"

bool expect_arguments(Py_ssize_t given, Py_ssize_t expected) {
    return given == expected || PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", expected, given);
}

bool view_elements(PyObject *array, const char *formats, Py_buffer *view) {
    if (PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO)) return false;
    if (view->len && (!PyBuffer_IsContiguous(view, 'C') || (intptr_t)view->buf % view->itemsize)) {
        PyBuffer_Release(view);
        PyObject *copy = PyObject_CallMethod(array, "copy", NULL);
        const bool has_failed = !copy || PyObject_GetBuffer(copy, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
        Py_XDECREF(copy);
        if (has_failed) return false;
    }
    const char *format = view->format + (*view->format == '=');
    if (format[0] && !format[1] && strchr(formats, *format)) return true;
    PyErr_Format(PyExc_TypeError, "expected elements of a format among '%s', got '%s'", formats, view->format);
    PyBuffer_Release(view);
    return false;
}

bool view_result(PyObject *array, Py_ssize_t count, Py_ssize_t item_size, Py_buffer *view) {
    if (!array || PyObject_GetBuffer(array, view, PyBUF_WRITABLE)) return false;
    if (view->len == count * item_size) return true;
    PyBuffer_Release(view);
    return PyErr_Format(PyExc_ValueError, "expected room for %zd elements", count);
}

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
    const char *columns = expect_arguments(argument_count, 4) ? PyBytes_AsString(arguments[3]) : NULL;
    Py_buffer x;
    if (!columns || !view_elements(arguments[0], "fd", &x)) return NULL;
    const Py_ssize_t width = PyBytes_Size(arguments[3]) / 8, rows = x.ndim == 2 ? x.shape[0] : 1;
    const bool fits = (x.ndim == 1 || x.ndim == 2) && x.shape[x.ndim - 1] == width;
    PyObject *maps = fits ? PyList_New(rows) : PyErr_Format(PyExc_ValueError, "expected rows of %zd scores", width);
    for (Py_ssize_t row = 0; maps && row < rows; row++) {
        const char *scores = (const char *)x.buf + row * width * x.itemsize;
        PyObject *map = map_of(arguments[1], arguments[2], (const int64_t *)columns, width, scores, x.itemsize == 8);
        if (!map || PyList_SetItem(maps, row, map)) Py_CLEAR(maps);
    }
    PyBuffer_Release(&x);
    return maps;
}

PyMODINIT_FUNC PyInit__objects(void) {
#define METHOD(name) {#name, (PyCFunction)(void (*)(void))objects_##name, METH_FASTCALL, NULL},
    static PyMethodDef methods[] = {EACH_FUNCTION(METHOD){0}};
    static PyModuleDef_Slot steps[] = {
#ifdef Py_GIL_DISABLED
        {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
        {0},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pyort.kernels._objects", .m_methods = methods,
                                     .m_slots = steps};
    return PyModuleDef_Init(&definition);
}
