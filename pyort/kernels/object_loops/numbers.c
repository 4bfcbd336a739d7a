/* Casts between strings and numbers, for the ordinary spellings. */
#include "objects.h"

FUNCTION(decimals_of) {
    PyArrayObject *x = has_arguments(argument_count, 1) ? dense_array(arguments[0], NPY_INT64) : NULL;
    PyArrayObject *texts = x ? array_shaped_as(x, -1, NPY_OBJECT) : NULL;
    for (npy_intp at = 0, count = texts ? PyArray_SIZE(x) : 0; texts && at < count; at++) {
        const int64_t number = ((const int64_t *)PyArray_DATA(x))[at];
        char digits[20], *end = digits + sizeof digits, *start = end;
        uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
        do *--start = (char)('0' + rest % 10);
        while (rest /= 10);
        if (number < 0) *--start = '-';
        PyObject **text = (PyObject **)PyArray_DATA(texts) + at;
        if (!(*text = PyUnicode_DecodeASCII(start, end - start, NULL))) Py_CLEAR(texts);
    }
    Py_XDECREF((PyObject *)x);
    return (PyObject *)texts;
}

FUNCTION(doubles_in) {
    PyArrayObject *x = has_arguments(argument_count, 1) ? dense_array(arguments[0], NPY_OBJECT) : NULL;
    PyArrayObject *numbers = x ? array_shaped_as(x, -1, NPY_FLOAT64) : NULL;
    for (npy_intp at = 0, count = numbers ? PyArray_SIZE(x) : 0; numbers && at < count; at++) {
        Py_ssize_t size;
        const char *text = PyUnicode_AsUTF8AndSize(object_at(x, at), &size);
        char *end = NULL;
        if (text) ((double *)PyArray_DATA(numbers))[at] = PyOS_string_to_double(text, &end, NULL);
        if (text && size && end == text + size) continue;
        if (!PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "a string is more than a number");
        Py_CLEAR(numbers);
    }
    Py_XDECREF((PyObject *)x);
    return (PyObject *)numbers;
}
