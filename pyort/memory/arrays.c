/* The module `pyort.memory._arrays`, which makes arrays quickly. `_arrays.pyi` describes it. */
#define IMPORTS_NUMPY
#include "recycler.h"

/* This is `MAX_ALLOCATION` of allocators.py. */
static const int64_t MOST_BYTES = 1ll << 46;

bool read_layout(struct layout *layout, PyObject *shape, PyObject *dtype) {
    if (!PyTuple_Check(shape) || PyTuple_Size(shape) > NPY_MAXDIMS || !PyArray_DescrCheck(dtype)) return false;
    layout->dtype = (PyArray_Descr *)dtype;
    layout->rank = (int)PyTuple_Size(shape);
    layout->bytes = PyDataType_ELSIZE(layout->dtype);
    for (int axis = 0; axis < layout->rank; axis++) {
        PyObject *size = PyTuple_GetItem(shape, axis);
        int overflow;
        layout->sizes[axis] = PyLong_Check(size) ? PyLong_AsLongLongAndOverflow(size, &overflow) : -1;
        if (layout->sizes[axis] <= 0 || __builtin_mul_overflow(layout->bytes, layout->sizes[axis], &layout->bytes))
            return false;
    }
    return layout->bytes && layout->bytes <= MOST_BYTES && !PyDataType_REFCHK(layout->dtype);
}

PyObject *array_over(const struct layout *layout, void *data) {
    Py_INCREF((PyObject *)layout->dtype);
    return PyArray_NewFromDescr(&PyArray_Type, layout->dtype, layout->rank, layout->sizes, NULL, data, NPY_ARRAY_CARRAY,
                                NULL);
}

static PyObject *arrays_array_at(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    if (!has_arguments(count, 4)) return NULL;
    void *address = PyLong_AsVoidPtr(arguments[0]);
    const uintptr_t size = (uintptr_t)PyLong_AsVoidPtr(arguments[1]);
    if (PyErr_Occurred()) return NULL;
    struct layout layout;
    if (!address || !read_layout(&layout, arguments[2], arguments[3]) || PyDataType_ISUSERDEF(layout.dtype) ||
        (uintptr_t)layout.bytes > size)
        Py_RETURN_NONE;
    return array_over(&layout, address);
}

static PyObject *arrays_data_address(PyObject *Py_UNUSED(module), PyObject *array) {
    if (!PyArray_Check(array)) return PyErr_Format(PyExc_TypeError, "expected an array");
    return PyLong_FromVoidPtr(PyArray_SIZE((PyArrayObject *)array) ? PyArray_DATA((PyArrayObject *)array) : NULL);
}

static int fill_module(PyObject *module) { return PyArray_ImportNumPyAPI() || !add_recycler_type(module) ? -1 : 0; }

PyMODINIT_FUNC PyInit__arrays(void) {
    static PyMethodDef functions[] = {
        METHOD(arrays, array_at, METH_FASTCALL), METHOD(arrays, data_address, METH_O), {0}};
    static PyModuleDef_Slot steps[] = {{Py_mod_exec, fill_module}, NEEDS_NO_GIL{0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pyort.memory._arrays", .m_methods = functions,
                                     .m_slots = steps};
    return PyModuleDef_Init(&definition);
}
