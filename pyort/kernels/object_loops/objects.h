/* The module `pyort.kernels._objects`: loops over Python's strings and dicts, which no kernel may touch. They hold the
 * GIL, and keep no state. `_objects.pyi` describes each function. */
#pragma once

#include "../../memory/extension.h"

#include <string.h>

#define FUNCTION(name) \
    PyObject *objects_##name(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t argument_count)
#define EACH_FUNCTION(X) \
    X(text_table) X(encode_texts) X(split_runs) X(padded_rows) X(murmur_hash) X(decimals_of) X(doubles_in) X(zip_maps)
#define DECLARE(name) FUNCTION(name);
EACH_FUNCTION(DECLARE)

/* Gives the array with contiguous elements of this type, which is a copy only if need be. */
static inline PyArrayObject *dense_array(PyObject *array, int type) {
    if (PyArray_Check(array) && PyArray_TYPE((PyArrayObject *)array) == type &&
        PyArray_ISCARRAY_RO((PyArrayObject *)array))
        return (PyArrayObject *)Py_NewRef(array);
    return (PyArrayObject *)PyArray_FROM_OTF(array, type, NPY_ARRAY_IN_ARRAY);
}

/* A new array in the shape of another, with a further last axis unless `width` is negative. Objects start as NULL. */
static inline PyArrayObject *array_shaped_as(PyArrayObject *model, npy_intp width, int type) {
    npy_intp sizes[NPY_MAXDIMS + 1];
    int rank = PyArray_NDIM(model);
    for (int axis = 0; axis < rank; axis++) sizes[axis] = PyArray_DIM(model, axis);
    if (width >= 0) sizes[rank++] = width;
    return (PyArrayObject *)PyArray_SimpleNew(rank, sizes, type);
}

static inline PyObject *object_at(PyArrayObject *array, npy_intp index) {
    PyObject *item = ((PyObject **)PyArray_DATA(array))[index];
    return item ? item : Py_None;
}

/* A string's UTF-8, which lives as long as `owner`. */
struct text {
    const char *data;
    Py_ssize_t size;
    PyObject *owner;
};

/* `errors` names the handler for surrogates. With "surrogatepass", the bytes are well formed and tell all strings
 * apart. */
static inline bool read_text(PyObject *string, const char *errors, struct text *text) {
    if ((text->data = PyUnicode_AsUTF8AndSize(string, &text->size))) return (text->owner = Py_NewRef(string));
    if (!PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) return false;
    PyErr_Clear();
    if (!(text->owner = PyUnicode_AsEncodedString(string, "utf-8", errors))) return false;
    text->data = PyBytes_AsString(text->owner), text->size = PyBytes_Size(text->owner);
    return true;
}

/* A hash table from strings to their positions, in the bytes that `text_table` gives. The entries are followed by the
 * strings that are too long for a `summary`. An empty entry has the position -1. */
struct text_entry {
    uint64_t summary;
    int32_t position;
    uint32_t size;
};

struct text_table {
    uint64_t mask, shift;
    struct text_entry entries[];
};

static inline uint64_t bytes_at(const char *data, size_t size) {
    uint64_t word = 0;
    memcpy(&word, data, size);
    return word;
}

/* Up to eight bytes as one number. If eight are `readable`, their count takes no branch, which is hard to predict. */
static inline uint64_t summary_of(const char *data, Py_ssize_t size, Py_ssize_t readable) {
    if (!size) return 0;
    if (readable >= 8) return bytes_at(data, 8) & ~(uint64_t)0 >> (64 - 8 * size);
    if (size >= 4) return bytes_at(data, 4) | bytes_at(data + size - 4, 4) << 8 * (size - 4);
    const Py_ssize_t middle = size / 2, last = size - 1;
    return bytes_at(data, 1) | bytes_at(data + middle, 1) << 8 * middle | bytes_at(data + last, 1) << 8 * last;
}

/* The entry that holds a string, or else the empty one that would. A long string's summary is its offset in the
 * table. */
static inline const struct text_entry *entry_for(const struct text_table *table, const char *data, Py_ssize_t size,
                                                 Py_ssize_t readable) {
    const uint64_t factor = 0x9E3779B97F4A7C15;
    const uint64_t summary = size <= 8 ? summary_of(data, size, readable) : bytes_at(data + size - 8, 8);
    uint64_t hash = (summary + (uint64_t)size) * factor;
    for (Py_ssize_t at = 0; at + 8 < size; at += 8) hash = ((hash ^ hash >> 32) + bytes_at(data + at, 8)) * factor;
    uint64_t at = (hash ^ hash >> 32) * factor >> table->shift;
    for (const struct text_entry *entry; size <= 8; at = (at + 1) & table->mask) {
        entry = &table->entries[at]; /* One test serves both a string that is there and one that is not. */
        if (!(((entry->summary ^ summary) | (entry->size ^ (uint64_t)size)) & ~(int64_t)(entry->position >> 31)))
            return entry;
    }
    for (;; at = (at + 1) & table->mask) {
        const struct text_entry *entry = &table->entries[at];
        if (entry->position < 0) return entry;
        if (entry->size == size && !memcmp((const char *)table + entry->summary, data, (size_t)size)) return entry;
    }
}
