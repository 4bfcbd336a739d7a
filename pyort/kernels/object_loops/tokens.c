/* Cuts strings into tokens, where those are runs of a class of characters. It gives the tokens, or their codes. */
#include "objects.h"

#include <stdlib.h>

/* A run of members is a token. One that touches a spoiler is not. */
enum role { GAP, MEMBER, SPOILER };

struct rule {
    const uint8_t *ascii_roles; /* NULL if each character is a token */
    PyObject *is_member;        /* by code point, for the characters past ASCII */
    Py_ssize_t shortest;
    bool has_spoilers;
    const struct text_table *table;
};

/* The tokens of all the strings: each is a code, or a new reference to a string. */
struct tokens {
    intptr_t *items;
    Py_ssize_t count, capacity;
};

/* Adds so many bytes of a text, from `start` on. */
static inline bool add_token(const struct rule *rule, struct tokens *tokens, struct text text, Py_ssize_t start,
                             Py_ssize_t size) {
    if (tokens->count == tokens->capacity) {
        intptr_t *grown = realloc(tokens->items, (size_t)(2 * tokens->capacity + 120) * sizeof *grown);
        if (!grown) return PyErr_NoMemory();
        tokens->items = grown, tokens->capacity = 2 * tokens->capacity + 120;
    }
    intptr_t *token = &tokens->items[tokens->count];
    if (rule->table) *token = entry_for(rule->table, text.data + start, size, text.size - start)->position;
    else if (!(*token = (intptr_t)PyUnicode_DecodeUTF8(text.data + start, size, "surrogatepass"))) return false;
    return ++tokens->count;
}

static int size_of_character(uint8_t first) { return first < 0x80 ? 1 : first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4; }

/* Gives -1 after an error. */
static int role_past_ascii(const struct rule *rule, const uint8_t *character) {
    if (PyBool_Check(rule->is_member)) return rule->is_member == Py_True;
    const int size = size_of_character(*character);
    long point = *character & 0x7F >> size;
    for (int at = 1; at < size; at++) point = point << 6 | (character[at] & 0x3F);
    PyObject *key = PyLong_FromLong(point), *verdict = key ? PyObject_GetItem(rule->is_member, key) : NULL;
    const int role = !verdict ? -1 : verdict == Py_True ? MEMBER : GAP;
    Py_XDECREF(key);
    Py_XDECREF(verdict);
    return role;
}

/* Lists the edges of the runs first, which takes no branch, so that the look-ups of several tokens can overlap. */
static bool add_plain_runs(const struct rule *rule, struct tokens *tokens, struct text text) {
    enum { CHUNK = 512 };
    const uint8_t *bytes = (const uint8_t *)text.data, *roles = rule->ascii_roles;
    Py_ssize_t edges[CHUNK + 2], count = 0;
    for (Py_ssize_t at = 0, before = GAP; at < text.size;) {
        for (const Py_ssize_t end = Py_MIN(at + CHUNK, text.size); at < end; at++) {
            const Py_ssize_t role = roles[bytes[at]];
            edges[count] = at, count += role ^ before, before = role;
        }
        if (at == text.size && count % 2) edges[count++] = at;
        for (Py_ssize_t *edge = edges; edge + 1 < edges + count; edge += 2)
            if (edge[1] - edge[0] >= rule->shortest && !add_token(rule, tokens, text, edge[0], edge[1] - edge[0]))
                return false;
        if (count % 2) edges[0] = edges[count - 1];
        count %= 2;
    }
    return true;
}

static bool add_runs(const struct rule *rule, struct tokens *tokens, struct text text) {
    const bool is_all_ascii = PyUnicode_Check(text.owner) && PyUnicode_GetLength(text.owner) == text.size;
    if (is_all_ascii && !rule->has_spoilers) return add_plain_runs(rule, tokens, text);
    const uint8_t *bytes = (const uint8_t *)text.data;
    Py_ssize_t start = 0, characters = 0;
    int roles = 0;
    for (Py_ssize_t at = 0, size; at <= text.size; at += size) {
        const bool is_end = at == text.size, is_ascii = is_end || bytes[at] < 0x80;
        const int role = is_end ? GAP : is_ascii ? rule->ascii_roles[bytes[at]] : role_past_ascii(rule, bytes + at);
        size = is_ascii ? 1 : size_of_character(bytes[at]);
        if (role > GAP) {
            roles |= role, characters++;
            continue;
        }
        if (role < 0) return false;
        if (roles == MEMBER && characters >= rule->shortest && !add_token(rule, tokens, text, start, at - start))
            return false;
        start = at + size, characters = roles = 0;
    }
    return true;
}

static bool add_characters(const struct rule *rule, struct tokens *tokens, struct text text) {
    for (Py_ssize_t at = 0, size; at < text.size; at += size)
        if (!add_token(rule, tokens, text, at, size = size_of_character((uint8_t)text.data[at]))) return false;
    return true;
}

static inline void put_token(const struct rule *rule, void *out, Py_ssize_t place, intptr_t token) {
    if (rule->table) ((int64_t *)out)[place] = token;
    else ((PyObject **)out)[place] = Py_NewRef((PyObject *)token);
}

/* The first of the tokens is the padding, and the marks of a start and an end follow it if there are any. */
static PyObject *padded(const struct rule *rule, const struct tokens *tokens, const Py_ssize_t *starts,
                        PyArrayObject *x, Py_ssize_t rows) {
    Py_ssize_t longest = 0;
    for (Py_ssize_t row = 0; row < rows; row++) longest = Py_MAX(longest, starts[row + 1] - starts[row]);
    const bool has_marks = starts[0] > 1 && longest;
    const Py_ssize_t width = longest + 2 * has_marks;
    PyArrayObject *result = array_shaped_as(x, width, rule->table ? NPY_INT64 : NPY_OBJECT);
    if (!result) return NULL;
    void *out = PyArray_DATA(result);
    for (Py_ssize_t row = 0, place = 0; row < rows; row++) {
        if (has_marks) put_token(rule, out, place++, tokens->items[1]);
        for (Py_ssize_t at = starts[row]; at < starts[row + 1]; at++)
            put_token(rule, out, place++, tokens->items[at]);
        if (has_marks) put_token(rule, out, place++, tokens->items[2]);
        while (place < (row + 1) * width) put_token(rule, out, place++, tokens->items[0]);
    }
    return (PyObject *)result;
}

static bool add_whole(const struct rule *rule, struct tokens *tokens, struct text text) {
    return add_token(rule, tokens, text, 0, text.size);
}

static bool add_from(const struct rule *rule, struct tokens *tokens, PyObject *string,
                     bool (*add)(const struct rule *, struct tokens *, struct text)) {
    struct text text;
    if (!read_text(string, "surrogatepass", &text)) return false;
    const bool is_added = add(rule, tokens, text);
    Py_DECREF(text.owner);
    return is_added;
}

FUNCTION(split_runs) {
    if (!has_arguments(argument_count, 6)) return NULL;
    const char *roles = arguments[1] == Py_None ? NULL : PyBytes_AsString(arguments[1]);
    const struct rule rule = {
        .ascii_roles = (const uint8_t *)roles,
        .is_member = arguments[2],
        .shortest = PyLong_AsSsize_t(arguments[3]),
        .has_spoilers = roles && memchr(roles, SPOILER, 128),
        .table = arguments[5] == Py_None ? NULL : (const struct text_table *)PyBytes_AsString(arguments[5]),
    };
    const Py_ssize_t fillers = PyTuple_Size(arguments[4]);
    PyArrayObject *x = PyErr_Occurred() ? NULL : dense_array(arguments[0], NPY_OBJECT);
    if (!x) return NULL;
    const Py_ssize_t rows = PyArray_SIZE(x);
    Py_ssize_t *starts = malloc((size_t)(rows + 1) * sizeof *starts);
    struct tokens tokens = {0};
    bool is_sound = starts || PyErr_NoMemory();
    for (Py_ssize_t index = 0; is_sound && index < fillers; index++)
        is_sound = add_from(&rule, &tokens, PyTuple_GetItem(arguments[4], index), add_whole);
    if (is_sound) starts[0] = tokens.count;
    for (Py_ssize_t row = 0; is_sound && row < rows; row++) {
        is_sound = add_from(&rule, &tokens, object_at(x, row), rule.ascii_roles ? add_runs : add_characters);
        starts[row + 1] = tokens.count;
    }
    PyObject *result = is_sound ? padded(&rule, &tokens, starts, x, rows) : NULL;
    for (Py_ssize_t at = 0; !rule.table && at < tokens.count; at++) Py_DECREF((PyObject *)tokens.items[at]);
    free(tokens.items);
    free(starts);
    Py_DECREF((PyObject *)x);
    return result;
}

FUNCTION(padded_rows) {
    if (!has_arguments(argument_count, 3)) return NULL;
    PyObject *rows = arguments[0], *padding = arguments[2];
    PyArrayObject *x = (PyArrayObject *)arguments[1];
    if (!PyArray_Check(arguments[1]) || PyList_Size(rows) != PyArray_SIZE(x))
        return PyErr_Format(PyExc_TypeError, "expected a list for each element of an array");
    const Py_ssize_t count = PyList_Size(rows);
    Py_ssize_t width = 0;
    for (Py_ssize_t row = 0; row < count; row++) width = Py_MAX(width, PyList_Size(PyList_GetItem(rows, row)));
    PyArrayObject *result = PyErr_Occurred() ? NULL : array_shaped_as(x, width, NPY_OBJECT);
    for (Py_ssize_t row = 0; result && row < count; row++) {
        PyObject *items = PyList_GetItem(rows, row), **out = (PyObject **)PyArray_DATA(result) + row * width;
        for (Py_ssize_t at = 0, size = PyList_Size(items); at < width; at++)
            out[at] = Py_NewRef(at < size ? PyList_GetItem(items, at) : padding);
    }
    return (PyObject *)result;
}
