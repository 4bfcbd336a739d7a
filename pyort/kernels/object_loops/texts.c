/* Turns arrays of strings into numbers: their positions in a table, or their hashes. */
#include "objects.h"

static Py_ssize_t count_in(const Py_buffer *view) { return view->len / view->itemsize; }
static PyObject *string_at(const Py_buffer *view, Py_ssize_t index) { return ((PyObject **)view->buf)[index]; }

/* Puts the words into a table whose long strings start at `end`. With no table, it only finds where those would end. */
static Py_ssize_t add_words(const Py_buffer *words, struct text_table *table, Py_ssize_t end) {
    for (Py_ssize_t index = 0; index < count_in(words); index++) {
        struct text word;
        if (!read_text(string_at(words, index), "surrogatepass", &word)) return -1;
        const bool is_long = word.size > 8;
        if (table) {
            const uint64_t summary = is_long ? (uint64_t)end : summary_of(word.data, word.size);
            *(struct text_entry *)entry_for(table, word.data, word.size) =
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
    Py_buffer words;
    if (!expect_arguments(argument_count, 1) || !view_elements(arguments[0], "O", &words)) return NULL;
    const Py_ssize_t count = count_in(&words);
    int bits = 4;
    while ((Py_ssize_t)1 << bits < count * (count > MOST_SPARSE_WORDS ? 2 : 8)) bits++;
    const size_t entry_bytes = sizeof(struct text_entry) << bits;
    const Py_ssize_t start = (Py_ssize_t)(sizeof(struct text_table) + entry_bytes);
    const Py_ssize_t end = add_words(&words, NULL, start);
    PyObject *bytes = end < 0 ? NULL : PyBytes_FromStringAndSize(NULL, end);
    if (bytes) {
        struct text_table *table = (struct text_table *)PyBytes_AsString(bytes);
        table->mask = ((uint64_t)1 << bits) - 1, table->shift = (uint64_t)(64 - bits);
        memset(table->entries, -1, entry_bytes);
        if (add_words(&words, table, start) < 0) Py_CLEAR(bytes);
    }
    PyBuffer_Release(&words);
    return bytes;
}

/* Gives one array's codes. `unknown` is the code that its first string has if the table lacks it, and counts down. */
static PyObject *codes_of(const struct text_table *table, PyObject *array, PyObject *new_array, PyObject *dtype,
                          int64_t *unknown) {
    Py_buffer x, out;
    if (!view_elements(array, "O", &x)) return NULL;
    PyObject *shape = PyTuple_New(x.ndim);
    for (int axis = 0; shape && axis < x.ndim; axis++) {
        PyObject *size = PyLong_FromSsize_t(x.shape[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size)) Py_CLEAR(shape);
    }
    PyObject *codes = shape ? PyObject_CallFunctionObjArgs(new_array, shape, dtype, NULL) : NULL;
    Py_XDECREF(shape);
    if (view_result(codes, count_in(&x), 8, &out)) {
        struct text text;
        for (Py_ssize_t at = 0; at < count_in(&x) && read_text(string_at(&x, at), "surrogatepass", &text); at++) {
            const int32_t position = entry_for(table, text.data, text.size)->position;
            ((int64_t *)out.buf)[at] = position < 0 ? *unknown - at : position;
            Py_DECREF(text.owner);
        }
        PyBuffer_Release(&out);
    }
    *unknown -= count_in(&x);
    PyBuffer_Release(&x);
    if (PyErr_Occurred()) Py_CLEAR(codes);
    return codes;
}

FUNCTION(encode_texts) {
    const char *table = expect_arguments(argument_count, 5) ? PyBytes_AsString(arguments[1]) : NULL;
    const Py_ssize_t count = table ? PyTuple_Size(arguments[0]) : -1;
    int64_t unknown = count < 0 ? 0 : PyLong_AsLongLong(arguments[2]);
    PyObject *results = PyErr_Occurred() ? NULL : PyTuple_New(count);
    for (Py_ssize_t index = 0; results && index < count; index++) {
        PyObject *array = PyTuple_GetItem(arguments[0], index);
        PyObject *codes = codes_of((const struct text_table *)table, array, arguments[3], arguments[4], &unknown);
        if (!codes || PyTuple_SetItem(results, index, codes)) Py_CLEAR(results);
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
    if (!expect_arguments(argument_count, 3)) return NULL;
    const uint32_t seed = (uint32_t)PyLong_AsUnsignedLongMask(arguments[1]);
    Py_buffer x, out;
    if (PyErr_Occurred() || !view_elements(arguments[0], "OiIlLqQfd", &x)) return NULL;
    const Py_ssize_t count = count_in(&x);
    if (view_result(arguments[2], count, 4, &out)) {
        const char *numbers = x.buf;
        uint32_t *hashes = out.buf;
        struct text text;
        if (*x.format == 'O')
            for (Py_ssize_t at = 0; at < count && read_text(string_at(&x, at), "surrogateescape", &text); at++) {
                hashes[at] = murmur(text.data, text.size, seed);
                Py_DECREF(text.owner);
            }
        else if (x.itemsize == 4)
            for (Py_ssize_t at = 0; at < count; at++) hashes[at] = murmur(numbers + 4 * at, 4, seed);
        else
            for (Py_ssize_t at = 0; at < count; at++) hashes[at] = murmur(numbers + 8 * at, 8, seed);
        PyBuffer_Release(&out);
    }
    PyBuffer_Release(&x);
    return PyErr_Occurred() ? NULL : Py_NewRef(arguments[2]);
}
