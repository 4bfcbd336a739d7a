/* Turns arrays of strings into numbers: their positions in a table, or their hashes. */
#include "objects.h"

/* Puts the words into a table whose long strings start at `end`. With no table, it only finds where those would end. */
static Py_ssize_t add_words(PyArrayObject *words, struct text_table *table, Py_ssize_t end) {
    for (Py_ssize_t index = 0, count = PyArray_SIZE(words); index < count; index++) {
        struct text word;
        if (!read_text(object_at(words, index), "surrogatepass", &word)) return -1;
        const bool is_long = word.size > 8;
        if (table) {
            const uint64_t summary = is_long ? (uint64_t)end : summary_of(word.data, word.size, 0);
            *(struct text_entry *)entry_for(table, word.data, word.size, 0) =
                (struct text_entry){summary, (int32_t)index, (uint32_t)word.size};
            if (is_long) memcpy((char *)table + end, word.data, (size_t)word.size);
        }
        end += is_long ? word.size : 0;
        Py_DECREF(word.owner);
    }
    return end;
}

FUNCTION(text_table) {
    enum { MOST_SPARSE_WORDS = 1 << 12 }; /* A table that stays in the cache can afford to have few collisions. */
    PyArrayObject *words = has_arguments(argument_count, 1) ? dense_array(arguments[0], NPY_OBJECT) : NULL;
    if (!words) return NULL;
    const Py_ssize_t count = PyArray_SIZE(words);
    int bits = 4;
    while ((Py_ssize_t)1 << bits < count * (count > MOST_SPARSE_WORDS ? 2 : 8)) bits++;
    const size_t entry_bytes = sizeof(struct text_entry) << bits;
    const Py_ssize_t start = (Py_ssize_t)(sizeof(struct text_table) + entry_bytes);
    const Py_ssize_t end = add_words(words, NULL, start);
    PyObject *bytes = end < 0 ? NULL : PyBytes_FromStringAndSize(NULL, end);
    if (bytes) {
        struct text_table *table = (struct text_table *)PyBytes_AsString(bytes);
        table->mask = ((uint64_t)1 << bits) - 1, table->shift = (uint64_t)(64 - bits);
        memset(table->entries, -1, entry_bytes);
        if (add_words(words, table, start) < 0) Py_CLEAR(bytes);
    }
    Py_DECREF((PyObject *)words);
    return bytes;
}

/* Gives one array's codes. `unknown` is the code that its first string has if the table lacks it, and counts down. */
static PyArrayObject *codes_of(const struct text_table *table, PyObject *array, int64_t *unknown) {
    PyArrayObject *x = dense_array(array, NPY_OBJECT), *codes = x ? array_shaped_as(x, -1, NPY_INT64) : NULL;
    for (npy_intp at = 0, count = codes ? PyArray_SIZE(x) : 0; at < count; at++, --*unknown) {
        struct text text;
        if (!read_text(object_at(x, at), "surrogatepass", &text)) {
            Py_CLEAR(codes);
            break;
        }
        const int32_t position = entry_for(table, text.data, text.size, 0)->position;
        ((int64_t *)PyArray_DATA(codes))[at] = position < 0 ? *unknown : position;
        Py_DECREF(text.owner);
    }
    Py_XDECREF((PyObject *)x);
    return codes;
}

FUNCTION(encode_texts) {
    if (argument_count < 2) return PyErr_Format(PyExc_TypeError, "expected a table and a code");
    const struct text_table *table = (const struct text_table *)PyBytes_AsString(arguments[0]);
    int64_t unknown = table ? PyLong_AsLongLong(arguments[1]) : 0;
    PyObject *results = PyErr_Occurred() ? NULL : PyTuple_New(argument_count - 2);
    for (Py_ssize_t index = 2; results && index < argument_count; index++) {
        PyObject *codes = (PyObject *)codes_of(table, arguments[index], &unknown);
        if (!codes || PyTuple_SetItem(results, index - 2, codes)) Py_CLEAR(results);
    }
    return results;
}

static uint32_t rotated(uint32_t word, int bits) { return word << bits | word >> (32 - bits); }
static uint32_t scrambled(uint64_t word) { return rotated((uint32_t)word * 0xCC9E2D51, 15) * 0x1B873593; }

/* Austin Appleby's MurmurHash3, in its variant x86_32. */
static inline uint32_t murmur(const char *data, Py_ssize_t size, uint32_t state) {
    Py_ssize_t at = 0;
    for (; at + 4 <= size; at += 4) state = rotated(state ^ scrambled(bytes_at(data + at, 4)), 13) * 5 + 0xE6546B64;
    uint64_t rest = 0;
    for (Py_ssize_t last = size; last-- > at;) rest = rest << 8 | (uint8_t)data[last];
    state ^= scrambled(rest) ^ (uint32_t)size;
    state = (state ^ state >> 16) * 0x85EBCA6B;
    state = (state ^ state >> 13) * 0xC2B2AE35;
    return state ^ state >> 16;
}

FUNCTION(murmur_hash) {
    if (!has_arguments(argument_count, 2)) return NULL;
    const uint32_t seed = (uint32_t)PyLong_AsUnsignedLongMask(arguments[1]);
    PyArrayObject *x = PyErr_Occurred() ? NULL : (PyArrayObject *)PyArray_FROM_OF(arguments[0], NPY_ARRAY_IN_ARRAY);
    PyArrayObject *out = x ? array_shaped_as(x, -1, NPY_UINT32) : NULL;
    if (out) {
        const npy_intp count = PyArray_SIZE(x), size = PyArray_ITEMSIZE(x);
        const char *numbers = PyArray_DATA(x);
        uint32_t *hashes = PyArray_DATA(out);
        struct text text;
        if (PyArray_TYPE(x) == NPY_OBJECT)
            for (npy_intp at = 0; at < count && read_text(object_at(x, at), "surrogateescape", &text); at++) {
                hashes[at] = murmur(text.data, text.size, seed);
                Py_DECREF(text.owner);
            }
        else if (size == 4)
            for (npy_intp at = 0; at < count; at++) hashes[at] = murmur(numbers + 4 * at, 4, seed);
        else
            for (npy_intp at = 0; at < count; at++) hashes[at] = murmur(numbers + size * at, size, seed);
    }
    Py_XDECREF((PyObject *)x);
    if (PyErr_Occurred()) Py_CLEAR(out);
    return (PyObject *)out;
}
