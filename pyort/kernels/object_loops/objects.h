/* The module `pyort.kernels._objects`: loops over Python's strings and dicts, which no kernel may touch. They hold the
 * GIL, and keep no state. `_objects.pyi` describes each function. */
#pragma once

#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define FUNCTION(name) \
    PyObject *objects_##name(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t argument_count)
#define EACH_FUNCTION(X) X(text_table) X(encode_texts) X(split_runs) X(murmur_hash) X(zip_maps)
#define DECLARE(name) FUNCTION(name);
EACH_FUNCTION(DECLARE)

bool expect_arguments(Py_ssize_t given, Py_ssize_t expected);

/* Views an array, or a copy of it if it is not contiguous and aligned. Its format must be one of the letters. */
bool view_elements(PyObject *array, const char *formats, Py_buffer *view);

/* Views an array that is new, and so contiguous. It must have so many elements of this size. */
bool view_result(PyObject *array, Py_ssize_t count, Py_ssize_t item_size, Py_buffer *view);

/* A string's UTF-8, which lives as long as `owner`. */
struct text {
    const char *data;
    Py_ssize_t size;
    PyObject *owner;
};

/* `errors` names the handler for surrogates. With "surrogatepass", the bytes are well formed and tell all strings
 * apart. */
static inline bool read_text(PyObject *string, const char *errors, struct text *text) {
    string = string ? string : Py_None;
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

/* Up to eight bytes as one number, which together with their count tells them apart from all others. */
static inline uint64_t summary_of(const char *data, Py_ssize_t size) {
    if (size >= 4) return bytes_at(data, 4) | bytes_at(data + size - 4, 4) << 32;
    return size ? bytes_at(data, 1) | bytes_at(data + size / 2, 1) << 8 | bytes_at(data + size - 1, 1) << 16 : 0;
}

/* The entry that holds a string, or else the empty one that would. A long string's summary is its offset in the
 * table. */
static inline const struct text_entry *entry_for(const struct text_table *table, const char *data, Py_ssize_t size) {
    const uint64_t factor = 0x9E3779B97F4A7C15;
    const uint64_t summary = size <= 8 ? summary_of(data, size) : bytes_at(data + size - 8, 8);
    uint64_t hash = (summary + (uint64_t)size) * factor;
    for (Py_ssize_t at = 0; at + 8 < size; at += 8) hash = ((hash ^ hash >> 32) + bytes_at(data + at, 8)) * factor;
    for (uint64_t at = (hash ^ hash >> 32) * factor >> table->shift;; at = (at + 1) & table->mask) {
        const struct text_entry *entry = &table->entries[at];
        if (entry->position < 0) return entry;
        if (entry->size != size) continue;
        if (size <= 8 ? entry->summary == summary : !memcmp((const char *)table + entry->summary, data, (size_t)size))
            return entry;
    }
}
