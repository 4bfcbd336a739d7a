/* The module `pyort.kernels._frames`, which shows a frame to Python and moves Python's values in and out of its
 * slots. */
#define IMPORTS_NUMPY
#include "module.h"

#include <stdlib.h>
#include <string.h>
#include <structmember.h>

/* A frame's memory counts as oversized once it has been four times too large for this many runs in a row, and for
 * this long. */
enum { SLACK_FACTOR = 4, SLACK_BYTES = 4 << 20, SLACK_RUNS = 8, SLACK_MILLISECONDS = 250 };

/* Even a plan that needs no bytes asks for a workspace then, since a captured graph counts its buffers. */
enum { NO_WORKSPACE = -1 };

static const int TYPE_NUMBERS[TYPE_COUNT] = {
    [FLOAT] = NPY_FLOAT32, [UINT8] = NPY_UINT8,    [INT8] = NPY_INT8,     [UINT16] = NPY_UINT16,
    [INT16] = NPY_INT16,   [INT32] = NPY_INT32,    [INT64] = NPY_INT64,   [BOOL] = NPY_BOOL,
    [FLOAT16] = NPY_HALF,  [DOUBLE] = NPY_FLOAT64, [UINT32] = NPY_UINT32, [UINT64] = NPY_UINT64,
};

/* Work that took this long the last time is worth handing the interpreter to a thread on another core. */
enum { LONG_WORK_NANOSECONDS = 20000 };

PyTypeObject *frame_type;
static void (*_Atomic before_long_work)(void);

static void let_go_of_dropped(Frame *self) {
    for (struct storage *storage; (storage = self->frame.dropped);) {
        self->frame.dropped = storage->next;
        PyObject *object = storage->object;
        free(storage);
        Py_XDECREF(object);
    }
}

void empty_slots(Frame *self) {
    for (int64_t index = 0; index < self->frame.slot_count; index++)
        release_slot(&self->frame, &self->frame.slots[index]);
    if (self->frame.flags & RUN_HAS_DESTINATIONS)
        for (int64_t index = 0; index < self->frame.offer_count; index++)
            release_slot(&self->frame, &self->frame.offers[index]);
    let_go_of_dropped(self);
}

int element_of(PyArray_Descr *dtype) {
    static const uint8_t elements[NPY_NTYPES_LEGACY] = {
        [NPY_FLOAT] = FLOAT, [NPY_UBYTE] = UINT8,   [NPY_BYTE] = INT8,   [NPY_USHORT] = UINT16,  [NPY_SHORT] = INT16,
        [NPY_INT] = INT32,   [NPY_LONG] = INT64,    [NPY_BOOL] = BOOL,   [NPY_LONGLONG] = INT64, [NPY_HALF] = FLOAT16,
        [NPY_UINT] = UINT32, [NPY_DOUBLE] = DOUBLE, [NPY_ULONG] = UINT64, [NPY_ULONGLONG] = UINT64,
    };
    const unsigned number = (unsigned)dtype->type_num;
    return number < NPY_NTYPES_LEGACY && PyArray_ISNBO(dtype->byteorder) ? elements[number] : OPAQUE;
}

/* What is not an array of plain numbers stays opaque. */
static void inspect(PyObject *object, struct slot *slot) {
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_Check(object) || PyArray_NDIM(array) > MAX_RANK) return;
    if ((slot->element = element_of(PyArray_DESCR(array))) == OPAQUE) return;
    slot->data = PyArray_DATA(array);
    slot->rank = (int16_t)PyArray_NDIM(array);
    for (int axis = 0; axis < slot->rank; axis++) slot->sizes[axis] = PyArray_DIM(array, axis);
    const bool is_aligned = !((intptr_t)slot->data & (PyArray_ITEMSIZE(array) - 1));
    slot->is_dense = (PyArray_IS_C_CONTIGUOUS(array) && is_aligned) || !bytes_in(slot);
}

static bool hold(Frame *self, struct slot *slot, PyObject *object, bool is_fresh) {
    struct slot value = {.storage = malloc(sizeof *value.storage)};
    if (!value.storage) return PyErr_NoMemory();
    *value.storage = (struct storage){.object = Py_NewRef(object), .is_fresh = is_fresh};
    inspect(object, &value);
    assign_slot(&self->frame, slot, &value);
    return true;
}

bool put_in_slot(Frame *self, int64_t index, PyObject *object, bool is_fresh) {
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

/* A new array of the slot's type and shape. */
static PyObject *array_like(const struct slot *slot, PyObject *new_array) {
    PyObject *shape = shape_of(slot), *dtype = (PyObject *)PyArray_DescrFromType(TYPE_NUMBERS[slot->element]);
    PyObject *array = shape ? PyObject_CallFunctionObjArgs(new_array, shape, dtype, NULL) : NULL;
    Py_XDECREF(shape);
    Py_DECREF(dtype);
    return array;
}

PyObject *copy_of_slot(const struct slot *slot, PyObject *new_array) {
    PyObject *array = array_like(slot, new_array);
    const size_t bytes = (size_t)bytes_in(slot);
    if (array && bytes) memcpy(PyArray_DATA((PyArrayObject *)array), slot->data, bytes);
    return array;
}

/* What lies in the heap is copied, so that Python never has a view of that. */
PyObject *value_of_slot(Frame *self, int64_t index, PyObject *new_array, bool *is_fresh) {
    const struct slot *slot = index < self->frame.slot_count ? &self->frame.slots[index] : NULL;
    if (!slot || (!slot->storage && slot->element == OPAQUE))
        return PyErr_Format(PyExc_RuntimeError, "slot %lld is empty", (long long)index);
    PyObject *object = slot->storage && !slot->storage->capacity ? slot->storage->object : NULL;
    *is_fresh = !object || (slot->storage->is_fresh && !slot->is_reshaped);
    if (!object) return copy_of_slot(slot, new_array);
    return slot->is_reshaped ? PyObject_CallMethod(object, "reshape", "(N)", shape_of(slot)) : Py_NewRef(object);
}

static enum event replay_without_python(Frame *self) {
    self->frame.holds_python = true;
    enum event event = replay(&self->frame);
    if (event == EVENT_LET_GO_OF_PYTHON) {
        self->frame.holds_python = false;
        let_go_of_dropped(self);
        PyThreadState *thread = PyEval_SaveThread();
        if (before_long_work && self->last_work_nanoseconds >= LONG_WORK_NANOSECONDS) before_long_work();
        const int64_t start = nanoseconds_on(CLOCK_MONOTONIC);
        event = replay(&self->frame);
        self->last_work_nanoseconds = nanoseconds_on(CLOCK_MONOTONIC) - start;
        self->nanoseconds_without_python += self->last_work_nanoseconds;
        PyEval_RestoreThread(thread);
    }
    let_go_of_dropped(self);
    return event;
}

int resume_run(Frame *self) {
    for (;;) {
        const enum event event = replay_without_python(self);
        if (event != EVENT_ALLOCATE || self->frame.number == NO_ORDINARY_SLOT) return (int)event;
        PyObject *array = array_like(&self->frame.requested, self->new_array);
        const bool is_held = array && put_in_slot(self, self->frame.number, array, true);
        Py_XDECREF(array);
        if (!is_held || PyErr_CheckSignals()) return -1;
    }
}

static PyObject *frame_resume(Frame *self, PyObject *Py_UNUSED(nothing)) {
    const int event = resume_run(self);
    return event < 0 ? NULL : PyLong_FromLong(event);
}

static PyObject *frame_jump(Frame *self, PyObject *site) {
    self->frame.site = PyLong_AsVoidPtr(site);
    self->frame.next_instruction = NULL;
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

void begin_run(Frame *self, const int64_t *site, struct thread_pool *pool, const int *canceled, int64_t flags) {
    struct frame *frame = &self->frame;
    frame->site = site, frame->pool = pool, frame->canceled = canceled, frame->flags = flags;
    frame->next_instruction = NULL;
    frame->workspace_peak = frame->heap_used = 0;
    frame->run++;
    frame->is_brief = false;
    self->nanoseconds_without_python = 0;
}

static PyObject *frame_start(Frame *self, PyObject *const *arguments, Py_ssize_t count) {
    if (!has_arguments(count, 5)) return NULL;
    begin_run(self, PyLong_AsVoidPtr(arguments[0]), PyLong_AsVoidPtr(arguments[2]), PyLong_AsVoidPtr(arguments[3]),
              PyLong_AsLong(arguments[4]));
    const Py_ssize_t input_count = PyList_Size(arguments[1]);
    if (PyErr_Occurred()) return NULL;
    for (Py_ssize_t index = 0; index < input_count; index++)
        if (!put_in_slot(self, index, PyList_GetItem(arguments[1], index), false)) return NULL;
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
    const int64_t now = nanoseconds_on(CLOCK_MONOTONIC) / 1000000;
    if (!self->slack_runs++) self->slack_since = now;
    self->is_oversized = self->slack_runs > SLACK_RUNS && now - self->slack_since > SLACK_MILLISECONDS;
}

void end_run(Frame *self) {
    empty_slots(self);
    note_slack(self);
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
        PyObject *result = PyErr_Occurred() ? NULL : value_of_slot(self, (int64_t)index, self->new_array, &is_fresh);
        if (!result || PyList_SetItem(results, place, result)) Py_CLEAR(results);
        else if (is_fresh && arguments[1] != Py_None && !note_as_fresh(arguments[1], result)) Py_CLEAR(results);
    }
    if (results) end_run(self);
    return results;
}

static PyObject *frame_get(Frame *self, PyObject *slot) {
    const int64_t index = (int64_t)PyLong_AsSize_t(slot);
    bool is_fresh;
    PyObject *object = PyErr_Occurred() ? NULL : value_of_slot(self, index, self->new_array, &is_fresh);
    const struct storage *storage = object ? self->frame.slots[index].storage : NULL;
    if (storage && storage->capacity && !put_in_slot(self, index, object, true))
        Py_CLEAR(object); /* One copy is enough. */
    return object;
}

static PyObject *frame_peek(Frame *self, PyObject *slot) {
    const int64_t index = (int64_t)PyLong_AsSize_t(slot);
    bool is_fresh;
    return PyErr_Occurred() ? NULL : value_of_slot(self, index, (PyObject *)&PyArray_Type, &is_fresh);
}

static PyObject *frame_put(Frame *self, PyObject *const *arguments, Py_ssize_t count) {
    if (!has_arguments(count, 3)) return NULL;
    const int64_t index = (int64_t)PyLong_AsSize_t(arguments[0]);
    return !PyErr_Occurred() && put_in_slot(self, index, arguments[1], arguments[2] == Py_True) ? Py_NewRef(Py_None)
                                                                                                : NULL;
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
    inspect(memory, &described);
    PyObject *before = self->workspace;
    self->workspace = Py_NewRef(memory);
    self->frame.workspace = described.data;
    self->frame.workspace_size = memory == Py_None ? NO_WORKSPACE : bytes_in(&described);
    Py_XDECREF(before);
    Py_RETURN_NONE;
}

static PyObject *frame_add_to_heap(Frame *self, PyObject *memory) {
    struct slot described = {0};
    inspect(memory, &described);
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
    PyObject *new_array;
    Frame *self = PyArg_ParseTuple(arguments, "O", &new_array) ? (Frame *)PyType_GenericAlloc(type, 0) : NULL;
    if (self) {
        self->frame.workspace_size = NO_WORKSPACE;
        self->new_array = Py_NewRef(new_array);
    }
    return (PyObject *)self;
}

static void frame_dealloc(Frame *self) {
    empty_slots(self);
    empty_heap(&self->frame);
    let_go_of_dropped(self);
    free(self->frame.slots);
    free(self->frame.offers);
    free(self->frame.registers);
    Py_XDECREF(self->workspace);
    Py_DECREF(self->new_array);
    PyObject_Free(self);
}

/* `_frames.pyi` describes each of these. */
static PyMethodDef methods[] = {
    METHOD(frame, start, METH_FASTCALL),
    METHOD(frame, resume, METH_NOARGS),
    METHOD(frame, jump, METH_O),
    METHOD(frame, finish, METH_FASTCALL),
    METHOD(frame, get, METH_O),
    METHOD(frame, peek, METH_O),
    METHOD(frame, put, METH_FASTCALL),
    METHOD(frame, offer, METH_FASTCALL),
    METHOD(frame, set_workspace, METH_O),
    METHOD(frame, add_to_heap, METH_O),
    METHOD(frame, register, METH_O),
    METHOD(frame, subject, METH_NOARGS),
    METHOD(frame, plan, METH_NOARGS),
    METHOD(frame, requested_shape, METH_NOARGS),
    {0},
};

static PyMemberDef members[] = {
    {"number", T_LONGLONG, offsetof(Frame, frame.number), READONLY, NULL},
    {"jumps", T_LONGLONG, offsetof(Frame, frame.jumps), READONLY, NULL},
    {"nanoseconds_without_python", T_LONGLONG, offsetof(Frame, nanoseconds_without_python), READONLY, NULL},
    {"has_overflowed", T_BOOL, offsetof(Frame, frame.has_overflowed), READONLY, NULL},
    {"workspace_size", T_LONGLONG, offsetof(Frame, frame.workspace_size), READONLY, NULL},
    {"workspace", T_OBJECT, offsetof(Frame, workspace), READONLY, NULL},
    {"is_oversized", T_BOOL, offsetof(Frame, is_oversized), READONLY, NULL},
    {0},
};

static PyType_Slot type_slots[] = {
    {Py_tp_new, frame_new}, {Py_tp_dealloc, frame_dealloc}, {Py_tp_methods, methods}, {Py_tp_members, members}, {0},
};

static PyObject *module_call_before_long_work(PyObject *Py_UNUSED(module), PyObject *address) {
    before_long_work = (void (*)(void))PyLong_AsVoidPtr(address);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static int fill_module(PyObject *module) {
    PyType_Spec specification = {"pyort.kernels._frames.Frame", sizeof(Frame), 0, Py_TPFLAGS_DEFAULT, type_slots};
    if (PyArray_ImportNumPyAPI() || !(frame_type = add_type(module, &specification))) return -1;
    return add_anchor_type(module) && add_idle_frames_type(module) && add_runner_type(module) ? 0 : -1;
}

PyMODINIT_FUNC PyInit__frames(void) {
    static PyMethodDef functions[] = {METHOD(module, call_before_long_work, METH_O), {0}};
    static PyModuleDef_Slot steps[] = {{Py_mod_exec, fill_module}, NEEDS_NO_GIL{0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pyort.kernels._frames", .m_methods = functions,
                                     .m_slots = steps};
    return PyModuleDef_Init(&definition);
}
