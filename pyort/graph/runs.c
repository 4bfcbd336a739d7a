/* The module `pyort.graph._runs`, which reads long runs of one repeated field. `_runs.pyi` describes each function. */
#include "../memory/extension.h"

#include <stdlib.h>
#include <string.h>

enum { VARINT, LENGTH_DELIMITED = 2, FIXED32 = 5, MAX_VARINT_BYTES = 10 };

/* Items repeat, such as a forest's modes and the words of n-grams. Equal ones share an object if they meet in a
 * cache. */
enum { MOST_CACHE_BITS = 17 };

struct cached {
    uint64_t hash;
    const uint8_t *data;
    size_t size;
    PyObject *item; /* The result owns it. */
};

/* Gives what follows the number, or NULL if that is cut short or too long. */
static inline const uint8_t *read_varint(const uint8_t *at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 7 * MAX_VARINT_BYTES && at < end; shift += 7) {
        *value |= (uint64_t)(*at & 0x7F) << shift;
        if (*at++ < 0x80) return at;
    }
    return NULL;
}

/* Gives the end of the field at `at`, or NULL unless it is whole and has this tag. `content` is where its value
 * starts. */
static inline const uint8_t *read_field(const uint8_t *at, const uint8_t *end, int tag, const uint8_t **content) {
    if (at == end || *at != tag) return NULL;
    uint64_t size = 4;
    *content = ++at;
    if ((tag & 7) == VARINT) return read_varint(at, end, &size);
    if ((tag & 7) == LENGTH_DELIMITED && !(*content = at = read_varint(at, end, &size))) return NULL;
    return size <= (uint64_t)(end - at) ? at + size : NULL;
}

static PyObject *runs_leading_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer data;
    int tag;
    if (!PyArg_ParseTuple(arguments, "y*i", &data, &tag)) return NULL;
    const uint8_t *start = data.buf, *end = start + data.len, *at = start, *content, *next;
    Py_ssize_t count = 0, size = 0;
    for (; (next = read_field(at, end, tag, &content)); at = next) count++, size += next - content;
    PyObject *packed = (tag & 7) == LENGTH_DELIMITED ? Py_NewRef(Py_None) : PyBytes_FromStringAndSize(NULL, size);
    if (packed && packed != Py_None) {
        char *out = PyBytes_AsString(packed), *limit = out + size;
        for (const uint8_t *field = start; (field = read_field(field, at, tag, &content));)
            while (content < field && out < limit) *out++ = (char)*content++;
    }
    PyBuffer_Release(&data);
    return Py_BuildValue("nnN", (Py_ssize_t)(at - start), count, packed);
}

static PyObject *runs_varints(PyObject *Py_UNUSED(module), PyObject *bytes) {
    Py_buffer data;
    if (PyObject_GetBuffer(bytes, &data, PyBUF_SIMPLE)) return NULL;
    const uint8_t *at = data.buf, *end = at + data.len;
    npy_intp count = 0;
    for (Py_ssize_t index = 0; index < data.len; index++) count += at[index] < 0x80;
    PyObject *numbers = PyArray_SimpleNew(1, &count, NPY_INT64);
    uint64_t *out = numbers ? PyArray_DATA((PyArrayObject *)numbers) : NULL;
    for (npy_intp index = 0; out && at && index < count; index++) at = read_varint(at, end, out + index);
    PyBuffer_Release(&data);
    if (!numbers || !data.len || at == end) return numbers;
    Py_DECREF(numbers);
    return PyErr_Format(PyExc_ValueError, at ? "a list of numbers is cut short" : "a number is longer than 64 bits");
}

static struct cached *new_cache(Py_ssize_t count, int *shift) {
    int bits = 4;
    while (bits < MOST_CACHE_BITS && (Py_ssize_t)4 << bits < count) bits++;
    *shift = 64 - bits;
    struct cached *cache = calloc((size_t)1 << bits, sizeof *cache);
    return cache ? cache : (void *)PyErr_NoMemory();
}

/* Gives the place of these bytes in the cache. Its item is NULL unless it is theirs. */
static inline struct cached *place_of(struct cached *cache, int shift, const uint8_t *data, size_t size) {
    uint64_t hash = 0;
    if (size == 4 || size == 8) memcpy(&hash, data, size == 4 ? 4 : 8);
    else for (size_t at = 0; at < size; at++) hash = hash * 257 + data[at];
    struct cached *place = cache + (hash * 0x9E3779B97F4A7C15 >> shift);
    const bool is_same = place->item && place->hash == hash && place->size == size &&
                         (size == 4 || size == 8 || !memcmp(place->data, data, size));
    if (!is_same) *place = (struct cached){hash, data, size, NULL};
    return place;
}

static PyObject *runs_contents(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *view;
    Py_buffer data;
    Py_ssize_t count;
    int as_texts, shift = 0;
    if (!PyArg_ParseTuple(arguments, "Onp", &view, &count, &as_texts)) return NULL;
    if (PyObject_GetBuffer(view, &data, PyBUF_SIMPLE)) return NULL;
    struct cached *cache = new_cache(as_texts ? count : 0, &shift);
    PyObject *items = cache ? PyList_New(count) : NULL;
    const uint8_t *start = data.buf, *at = start, *content = start;
    for (Py_ssize_t index = 0; items && index < count; index++) {
        PyObject *item;
        if (!data.len || !(at = read_field(at, start + data.len, *start, &content))) {
            item = PyErr_Format(PyExc_ValueError, "expected a run of %zd fields", count);
        } else if (as_texts) {
            struct cached *place = place_of(cache, shift, content, (size_t)(at - content));
            item = place->item ? Py_NewRef(place->item)
                               : PyUnicode_DecodeUTF8((const char *)content, at - content, "surrogateescape");
            place->item = item;
        } else {
            item = PySequence_GetSlice(view, content - start, at - start);
        }
        if (!item || PyList_SetItem(items, index, item)) Py_CLEAR(items);
    }
    free(cache);
    PyBuffer_Release(&data);
    return items;
}

static PyObject *runs_numbers_in(PyObject *Py_UNUSED(module), PyObject *object) {
    PyArrayObject *array = (PyArrayObject *)object;
    const int type = PyArray_Check(object) && PyArray_ISCARRAY_RO(array) ? PyArray_TYPE(array) : NPY_NOTYPE;
    if (type != NPY_FLOAT32 && type != NPY_INT64) return PyErr_Format(PyExc_TypeError, "expected int64 or float32");
    const Py_ssize_t count = PyArray_SIZE(array);
    int shift;
    struct cached *cache = new_cache(Py_MIN(count, 1 << 15), &shift);
    PyObject *numbers = cache ? PyTuple_New(count) : NULL;
    for (Py_ssize_t index = 0; numbers && index < count; index++) {
        const float *real = (const float *)PyArray_DATA(array) + index;
        const int64_t *whole = (const int64_t *)PyArray_DATA(array) + (type == NPY_INT64 ? index : 0);
        struct cached *place = type == NPY_INT64 ? place_of(cache, shift, (const uint8_t *)whole, sizeof *whole)
                                                 : place_of(cache, shift, (const uint8_t *)real, sizeof *real);
        if (place->item) Py_INCREF(place->item);
        else place->item = type == NPY_INT64 ? PyLong_FromLongLong(*whole) : PyFloat_FromDouble(*real);
        if (!place->item || PyTuple_SetItem(numbers, index, place->item)) Py_CLEAR(numbers);
    }
    free(cache);
    return numbers;
}

PyMODINIT_FUNC PyInit__runs(void) {
    static PyMethodDef functions[] = {METHOD(runs, leading_run, METH_VARARGS), METHOD(runs, varints, METH_O),
                                      METHOD(runs, contents, METH_VARARGS), METHOD(runs, numbers_in, METH_O), {0}};
    static PyModuleDef_Slot steps[] = {NEEDS_NO_GIL{0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pyort.graph._runs", .m_methods = functions,
                                     .m_slots = steps};
    return PyModuleDef_Init(&definition);
}
