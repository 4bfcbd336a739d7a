/* The module `pyort.kernels._frames`, which shows a frame to Python and moves Python's values in and out of its slots.
 *
 * It is written against Python's own API because cffi would cost a microsecond for each array. */
#include <Python.h>
#include <stdlib.h>
#include <string.h>
#include <structmember.h>
#include <time.h>

#include "frame.h"

/* A frame's memory counts as oversized once it has been four times too large for this many runs in a row, and for
 * this long. */
enum { SLACK_FACTOR = 4, SLACK_BYTES = 4 << 20, SLACK_RUNS = 8, SLACK_MILLISECONDS = 250 };

/* Even a plan that needs no bytes asks for a workspace then, since a captured graph counts its buffers. */
enum { NO_WORKSPACE = -1 };

typedef struct {
    PyObject_HEAD
    struct frame frame;
    PyObject *array_type, *dtypes, *new_array, *workspace;
    int64_t slack_runs, slack_since;
    bool is_oversized;
} Frame;

static void let_go_of_dropped(Frame *self) {
    for (struct storage *storage; (storage = self->frame.dropped);) {
        self->frame.dropped = storage->next;
        PyObject *object = storage->object;
        free(storage);
        Py_XDECREF(object);
    }
}

static void empty_slots(Frame *self) {
    for (int64_t index = 0; index < self->frame.slot_count; index++)
        release_slot(&self->frame, &self->frame.slots[index]);
    if (self->frame.flags & RUN_HAS_DESTINATIONS)
        for (int64_t index = 0; index < self->frame.offer_count; index++)
            release_slot(&self->frame, &self->frame.offers[index]);
    let_go_of_dropped(self);
}

/* The element type that a buffer's format names. numpy puts "=" in front of the format of an unaligned array. */
static int element_of(const char *format, Py_ssize_t item_size) {
    format += *format == '=' || *format == '@' || *format == '^';
    if (!format[0] || format[1]) return OPAQUE;
    const int width = item_size == 1 ? 0 : item_size == 2 ? 1 : item_size == 4 ? 2 : 3;
    if (strchr("efd", *format)) return (int[]){OPAQUE, FLOAT16, FLOAT, DOUBLE}[width];
    if (strchr("bhilq", *format)) return (int[]){INT8, INT16, INT32, INT64}[width];
    if (strchr("BHILQ", *format)) return (int[]){UINT8, UINT16, UINT32, UINT64}[width];
    return *format == '?' ? BOOL : OPAQUE;
}

/* What is not an array of plain numbers stays opaque. The object keeps its memory alive, so no view need be held. */
static void inspect(Frame *self, PyObject *object, struct slot *slot) {
    Py_buffer view;
    if (!PyObject_TypeCheck(object, (PyTypeObject *)self->array_type)) return;
    if (PyObject_GetBuffer(object, &view, PyBUF_RECORDS_RO)) {
        PyErr_Clear(); /* The types of ml_dtypes have no format. */
        return;
    }
    if (view.ndim <= MAX_RANK && (slot->element = element_of(view.format, view.itemsize)) != OPAQUE) {
        slot->data = view.buf;
        slot->rank = (int16_t)view.ndim;
        slot->is_dense = !view.len || (PyBuffer_IsContiguous(&view, 'C') && !((intptr_t)view.buf % view.itemsize));
        for (int axis = 0; axis < view.ndim; axis++) slot->sizes[axis] = view.shape[axis];
    }
    PyBuffer_Release(&view);
}

static bool hold(Frame *self, struct slot *slot, PyObject *object, bool is_fresh) {
    struct slot value = {.storage = malloc(sizeof *value.storage)};
    if (!value.storage) return PyErr_NoMemory();
    *value.storage = (struct storage){.object = Py_NewRef(object), .is_fresh = is_fresh};
    inspect(self, object, &value);
    assign_slot(&self->frame, slot, &value);
    return true;
}

static bool put(Frame *self, int64_t index, PyObject *object, bool is_fresh) {
    if (!reserve_slots(&self->frame, index + 1)) return PyErr_NoMemory();
    return hold(self, &self->frame.slots[index], object, is_fresh);
}

static PyObject *shape_of(const struct slot *slot) {
    PyObject *shape = PyTuple_New(slot->rank);
    for (int axis = 0; shape && axis < slot->rank; axis++) {
        PyObject *size = PyLong_FromLongLong(slot->sizes[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size)) Py_CLEAR(shape);
    }
    return shape;
}

/* A new array with the slot's elements, so that Python never has a view of the heap. */
static PyObject *copy_of(Frame *self, const struct slot *slot, PyObject *shape, PyObject *new_array) {
    PyObject *dtype = PyTuple_GetItem(self->dtypes, slot->element);
    PyObject *array = dtype ? PyObject_CallFunctionObjArgs(new_array, shape, dtype, NULL) : NULL;
    Py_buffer view;
    if (!array || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)) {
        Py_XDECREF(array);
        return NULL;
    }
    if (view.len) memcpy(view.buf, slot->data, (size_t)view.len);
    PyBuffer_Release(&view);
    return array;
}

/* The slot's value as a Python object, and whether only this run refers to that. */
static PyObject *get(Frame *self, int64_t index, PyObject *new_array, bool *is_fresh) {
    const struct slot *slot = index < self->frame.slot_count ? &self->frame.slots[index] : NULL;
    if (!slot || (!slot->storage && slot->element == OPAQUE))
        return PyErr_Format(PyExc_RuntimeError, "slot %lld is empty", (long long)index);
    PyObject *object = slot->storage && !slot->storage->capacity ? slot->storage->object : NULL;
    *is_fresh = !object || (slot->storage->is_fresh && !slot->is_reshaped);
    if (object && !slot->is_reshaped) return Py_NewRef(object);
    PyObject *shape = shape_of(slot);
    if (!shape) return NULL;
    PyObject *array =
        object ? PyObject_CallMethod(object, "reshape", "(O)", shape) : copy_of(self, slot, shape, new_array);
    Py_DECREF(shape);
    return array;
}

static bool has_arguments(Py_ssize_t given, Py_ssize_t expected) {
    return given == expected || PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", expected, given);
}

static PyObject *frame_resume(Frame *self, PyObject *Py_UNUSED(nothing)) {
    self->frame.holds_python = true;
    enum event event = replay(&self->frame);
    if (event == EVENT_LET_GO_OF_PYTHON) {
        self->frame.holds_python = false;
        let_go_of_dropped(self);
        PyThreadState *thread = PyEval_SaveThread();
        event = replay(&self->frame);
        PyEval_RestoreThread(thread);
    }
    let_go_of_dropped(self);
    return PyLong_FromLong(event);
}

static PyObject *frame_jump(Frame *self, PyObject *site) {
    self->frame.site = PyLong_AsVoidPtr(site);
    self->frame.next_instruction = NULL;
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *frame_start(Frame *self, PyObject *const *arguments, Py_ssize_t count) {
    if (!has_arguments(count, 5)) return NULL;
    struct frame *frame = &self->frame;
    frame->site = PyLong_AsVoidPtr(arguments[0]);
    frame->pool = PyLong_AsVoidPtr(arguments[2]);
    frame->canceled = PyLong_AsVoidPtr(arguments[3]);
    frame->flags = PyLong_AsLong(arguments[4]);
    frame->next_instruction = NULL;
    frame->workspace_peak = frame->heap_used = 0;
    frame->run++;
    const Py_ssize_t input_count = PyList_Size(arguments[1]);
    if (PyErr_Occurred()) return NULL;
    for (Py_ssize_t index = 0; index < input_count; index++)
        if (!put(self, index, PyList_GetItem(arguments[1], index), false)) return NULL;
    return frame_resume(self, NULL);
}

static void note_slack(Frame *self) {
    const struct frame *frame = &self->frame;
    const int64_t held = frame->workspace_size + frame->heap_size, used = frame->workspace_peak + frame->heap_used;
    if (held <= SLACK_BYTES || used >= held / SLACK_FACTOR) {
        self->slack_runs = 0;
        self->is_oversized = false;
        return;
    }
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    const int64_t now = time.tv_sec * 1000ll + time.tv_nsec / 1000000;
    if (!self->slack_runs++) self->slack_since = now;
    self->is_oversized = self->slack_runs > SLACK_RUNS && now - self->slack_since > SLACK_MILLISECONDS;
}

static bool note_as_fresh(PyObject *fresh, PyObject *array) {
    PyObject *key = PyLong_FromVoidPtr(array);
    const bool is_noted = key && !PyDict_SetItem(fresh, key, array);
    Py_XDECREF(key);
    return is_noted;
}

static PyObject *frame_finish(Frame *self, PyObject *const *arguments, Py_ssize_t count) {
    const Py_ssize_t output_count = has_arguments(count, 2) ? PyList_Size(arguments[0]) : -1;
    PyObject *results = output_count < 0 ? NULL : PyList_New(output_count);
    for (Py_ssize_t place = 0; results && place < output_count; place++) {
        bool is_fresh;
        const size_t index = PyLong_AsSize_t(PyList_GetItem(arguments[0], place));
        PyObject *result = PyErr_Occurred() ? NULL : get(self, (int64_t)index, self->new_array, &is_fresh);
        if (!result || PyList_SetItem(results, place, result)) Py_CLEAR(results);
        else if (is_fresh && arguments[1] != Py_None && !note_as_fresh(arguments[1], result)) Py_CLEAR(results);
    }
    if (!results) return NULL;
    empty_slots(self);
    note_slack(self);
    return results;
}

static PyObject *frame_get(Frame *self, PyObject *slot) {
    const int64_t index = (int64_t)PyLong_AsSize_t(slot);
    bool is_fresh;
    PyObject *object = PyErr_Occurred() ? NULL : get(self, index, self->new_array, &is_fresh);
    const struct storage *storage = object ? self->frame.slots[index].storage : NULL;
    if (storage && storage->capacity && !put(self, index, object, true)) Py_CLEAR(object); /* One copy is enough. */
    return object;
}

static PyObject *frame_peek(Frame *self, PyObject *slot) {
    const int64_t index = (int64_t)PyLong_AsSize_t(slot);
    bool is_fresh;
    return PyErr_Occurred() ? NULL : get(self, index, self->array_type, &is_fresh);
}

static PyObject *frame_put(Frame *self, PyObject *const *arguments, Py_ssize_t count) {
    if (!has_arguments(count, 3)) return NULL;
    const int64_t index = (int64_t)PyLong_AsSize_t(arguments[0]);
    return !PyErr_Occurred() && put(self, index, arguments[1], arguments[2] == Py_True) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *frame_offer(Frame *self, PyObject *const *arguments, Py_ssize_t count) {
    if (!has_arguments(count, 2)) return NULL;
    const int64_t index = (int64_t)PyLong_AsSize_t(arguments[0]);
    if (PyErr_Occurred()) return NULL;
    if (!reserve_offers(&self->frame, index + 1)) return PyErr_NoMemory();
    self->frame.flags |= RUN_HAS_DESTINATIONS;
    return hold(self, &self->frame.offers[index], arguments[1], false) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *frame_set_workspace(Frame *self, PyObject *memory) {
    struct slot described = {0};
    inspect(self, memory, &described);
    PyObject *before = self->workspace;
    self->workspace = Py_NewRef(memory);
    self->frame.workspace = described.data;
    self->frame.workspace_size = memory == Py_None ? NO_WORKSPACE : bytes_in(&described);
    Py_XDECREF(before);
    Py_RETURN_NONE;
}

static PyObject *frame_add_to_heap(Frame *self, PyObject *memory) {
    struct slot described = {0};
    inspect(self, memory, &described);
    struct storage *buffer = malloc(sizeof *buffer);
    if (!buffer) return PyErr_NoMemory();
    *buffer = (struct storage){.capacity = bytes_in(&described), .object = Py_NewRef(memory), .data = described.data};
    add_buffer(&self->frame, buffer);
    let_go_of_dropped(self);
    Py_RETURN_NONE;
}

static PyObject *frame_register(Frame *self, PyObject *number) {
    const size_t index = PyLong_AsSize_t(number);
    if (index < (size_t)self->frame.register_count) return PyLong_FromLongLong(self->frame.registers[index]);
    return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_IndexError, "there is no register %zu", index);
}

static PyObject *frame_requested_shape(Frame *self, PyObject *Py_UNUSED(nothing)) {
    return shape_of(&self->frame.requested);
}

static PyObject *frame_subject(Frame *self, PyObject *Py_UNUSED(nothing)) {
    return Py_NewRef((PyObject *)self->frame.subject);
}

static PyObject *frame_plan(Frame *self, PyObject *Py_UNUSED(nothing)) {
    return Py_NewRef((PyObject *)self->frame.plan[PLAN_SUBJECT]);
}

static PyObject *frame_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *array_type, *dtypes, *new_array;
    if (!PyArg_ParseTuple(arguments, "O!O!O", &PyType_Type, &array_type, &PyTuple_Type, &dtypes, &new_array))
        return NULL;
    Frame *self = (Frame *)PyType_GenericAlloc(type, 0);
    if (self) {
        self->frame.workspace_size = NO_WORKSPACE;
        self->array_type = Py_NewRef(array_type);
        self->dtypes = Py_NewRef(dtypes);
        self->new_array = Py_NewRef(new_array);
    }
    return (PyObject *)self;
}

static void frame_dealloc(Frame *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    empty_slots(self);
    empty_heap(&self->frame);
    let_go_of_dropped(self);
    free(self->frame.slots);
    free(self->frame.offers);
    free(self->frame.registers);
    Py_XDECREF(self->workspace);
    Py_DECREF(self->array_type);
    Py_DECREF(self->dtypes);
    Py_DECREF(self->new_array);
    PyObject_Free(self);
    Py_DECREF(type);
}

/* `_frames.pyi` describes each of these. */
#define METHOD(name, kind) {#name, (PyCFunction)(void (*)(void))frame_##name, kind, NULL}
static PyMethodDef methods[] = {
    METHOD(start, METH_FASTCALL),
    METHOD(resume, METH_NOARGS),
    METHOD(jump, METH_O),
    METHOD(finish, METH_FASTCALL),
    METHOD(get, METH_O),
    METHOD(peek, METH_O),
    METHOD(put, METH_FASTCALL),
    METHOD(offer, METH_FASTCALL),
    METHOD(set_workspace, METH_O),
    METHOD(add_to_heap, METH_O),
    METHOD(register, METH_O),
    METHOD(subject, METH_NOARGS),
    METHOD(plan, METH_NOARGS),
    METHOD(requested_shape, METH_NOARGS),
    {0},
};

static PyMemberDef members[] = {
    {"number", T_LONGLONG, offsetof(Frame, frame.number), READONLY, NULL},
    {"jumps", T_LONGLONG, offsetof(Frame, frame.jumps), READONLY, NULL},
    {"has_overflowed", T_BOOL, offsetof(Frame, frame.has_overflowed), READONLY, NULL},
    {"workspace_size", T_LONGLONG, offsetof(Frame, frame.workspace_size), READONLY, NULL},
    {"workspace", T_OBJECT, offsetof(Frame, workspace), READONLY, NULL},
    {"is_oversized", T_BOOL, offsetof(Frame, is_oversized), READONLY, NULL},
    {0},
};

static PyType_Slot type_slots[] = {
    {Py_tp_new, frame_new}, {Py_tp_dealloc, frame_dealloc}, {Py_tp_methods, methods}, {Py_tp_members, members}, {0},
};

static int add_type(PyObject *module) {
    PyType_Spec specification = {"pyort.kernels._frames.Frame", sizeof(Frame), 0, Py_TPFLAGS_DEFAULT, type_slots};
    PyObject *type = PyType_FromSpec(&specification);
    const int outcome = type ? PyModule_AddObjectRef(module, "Frame", type) : -1;
    Py_XDECREF(type);
    return outcome;
}

PyMODINIT_FUNC PyInit__frames(void) {
    static PyModuleDef_Slot steps[] = {{Py_mod_exec, add_type}, {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pyort.kernels._frames", .m_slots = steps};
    return PyModuleDef_Init(&definition);
}
