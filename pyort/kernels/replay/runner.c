/* The type `Runner`, which takes a caller's feeds to its results without running Python's code.
 *
 * It accepts only ordinary feeds, which raise no error. It declines anything else before it has had an effect,
 * so which mistake is named, and in what words, is decided only by the general path in `pyort/runtime`. */
#include "module.h"

#include <stdlib.h>

enum { ANY = -1, MOST_SLOTS_ON_STACK = 64 };

/* Handing the GIL to a waiting thread takes longer than this, so a run that is known to be as brief keeps it. */
enum { MOST_BRIEF_NANOSECONDS = 5000 };

/* A `DirectInput`. Its objects are borrowed from that. */
struct input {
    PyObject *name, *dtype, *default_value, *key_type;
    int rank, is_required;
    int64_t sizes[MAX_RANK];
};

struct Runner {
    PyObject_HEAD
    PyObject *arguments; /* This holds all the other objects. */
    PyObject *epoch, *idle_frames, *new_array, *serve, *direct_steps, *outputs, *output_slots, *detach, *obstacles;
    unsigned long long site, pool;
    struct input *inputs;
    Py_ssize_t input_count;
    atomic_bool is_disabled;
    atomic_int_fast64_t brief_bytes; /* Inputs of fewer bytes than this make a brief run. */
};

enum outcome { FAILED = -1, DECLINED, ACCEPTED };

PyTypeObject *runner_type;
static PyObject *address_name;

/* These two give a new reference or NULL, also while another thread changes the container. */
#ifdef Py_GIL_DISABLED
static PyObject *entry_of(PyObject *dict, PyObject *key) {
    PyObject *entry;
    PyDict_GetItemRef(dict, key, &entry);
    return entry;
}

static PyObject *item_of(PyObject *items, Py_ssize_t place) {
    return PyList_Check(items) ? PyList_GetItemRef(items, place) : Py_XNewRef(PyTuple_GetItem(items, place));
}
#else
static PyObject *entry_of(PyObject *dict, PyObject *key) { return Py_XNewRef(PyDict_GetItemWithError(dict, key)); }

static PyObject *item_of(PyObject *items, Py_ssize_t place) {
    return Py_XNewRef(PyList_Check(items) ? PyList_GetItem(items, place) : PyTuple_GetItem(items, place));
}
#endif

static bool has_declared_shape(const struct input *input, PyArrayObject *array) {
    if (input->rank != ANY && input->rank != PyArray_NDIM(array)) return false;
    for (int axis = 0; axis < input->rank; axis++)
        if (input->sizes[axis] != ANY && input->sizes[axis] != PyArray_DIM(array, axis)) return false;
    return true;
}

/* A column of a data frame is strided, and numpy makes strings of a fixed width by default. Both are copied. */
static PyObject *as_texts(PyArrayObject *array, PyArray_Descr *declared) {
    if (PyArray_TYPE(array) != NPY_OBJECT && PyArray_TYPE(array) != NPY_UNICODE) return NULL;
    PyObject *texts = PyArray_DESCR(array) == declared && PyArray_ISCARRAY_RO(array)
                          ? Py_NewRef((PyObject *)array)
                          : PyArray_CastToType(array, (PyArray_Descr *)Py_NewRef((PyObject *)declared), 0);
    PyObject *const *items = texts ? PyArray_DATA((PyArrayObject *)texts) : NULL;
    for (npy_intp left = PyArray_SIZE(array); texts && left--;)
        if (!items[left] || !PyUnicode_CheckExact(items[left])) Py_CLEAR(texts);
    return texts;
}

/* A copy of a dict whose keys and values have just the declared types. Its floats are rounded to theirs. */
static PyObject *as_map(const struct input *input, PyObject *feed) {
    const int type = ((PyArray_Descr *)input->dtype)->type_num;
    PyObject *map = PyDict_CheckExact(feed) ? PyDict_Copy(feed) : NULL, *key, *value;
    for (Py_ssize_t position = 0; map && PyDict_Next(map, &position, &key, &value);) {
        int overflow = 0;
        bool fits = type == NPY_OBJECT ? PyUnicode_CheckExact(value)
                    : type == NPY_INT64 ? PyLong_CheckExact(value)
                                        : (type == NPY_FLOAT32 || type == NPY_FLOAT64) && PyFloat_CheckExact(value);
        if (fits && type == NPY_INT64) PyLong_AsLongLongAndOverflow(value, &overflow);
        fits = fits && !overflow && (PyObject *)Py_TYPE(key) == input->key_type;
        const double number = fits && type == NPY_FLOAT32 ? PyFloat_AsDouble(value) : 0;
        if ((float)number != number) {
            PyObject *rounded = PyFloat_FromDouble((float)number);
            fits = rounded && !PyDict_SetItem(map, key, rounded);
            Py_XDECREF(rounded);
        }
        if (!fits) Py_CLEAR(map);
    }
    return map;
}

/* Gives what the input's slot takes for a feed, or NULL if the feed is not ordinary, or after an error. */
static PyObject *accepted(const struct input *input, PyObject *feed) {
    if (input->dtype == Py_None) return NULL;
    if (input->key_type != Py_None) return as_map(input, feed);
    PyArrayObject *array = (PyArrayObject *)feed;
    if (!PyArray_CheckExact(feed) || !has_declared_shape(input, array)) return NULL;
    PyArray_Descr *dtype = PyArray_DESCR(array), *declared = (PyArray_Descr *)input->dtype;
    if (declared->type_num == NPY_OBJECT) return as_texts(array, declared);
    /* An array that has been unpickled has a dtype of its own. */
    const bool fits = dtype == declared || (element_of(dtype) != OPAQUE && element_of(dtype) == element_of(declared));
    return fits ? Py_NewRef(feed) : NULL;
}

static enum outcome fill_inputs(Runner *self, Frame *frame, PyObject *feeds) {
    Py_ssize_t fed = 0;
    for (Py_ssize_t index = 0; index < self->input_count; index++) {
        const struct input *input = &self->inputs[index];
        PyObject *feed = input->name == Py_None ? NULL : entry_of(feeds, input->name);
        if (!feed && PyErr_Occurred()) return FAILED;
        PyObject *value = feed ? accepted(input, feed) : input->is_required ? NULL : Py_NewRef(input->default_value);
        const bool is_held = value && put_in_slot(frame, index, value, false);
        fed += feed != NULL;
        Py_XDECREF(value);
        Py_XDECREF(feed);
        if (!is_held) return PyErr_Occurred() ? FAILED : DECLINED;
    }
    return fed == PyDict_Size(feeds) ? ACCEPTED : DECLINED;
}

/* The names are read before the run, since another thread may change them during it. */
static bool find_slots(Runner *self, PyObject *names, int64_t *slots, Py_ssize_t count) {
    for (Py_ssize_t place = 0; place < count; place++) {
        PyObject *item = item_of(names == Py_None ? self->outputs : names, place);
        PyObject *slot =
            names == Py_None || !item || !PyUnicode_CheckExact(item) ? NULL : entry_of(self->output_slots, item);
        slots[place] = names == Py_None ? PyLong_AsLongLong(item) : slot ? PyLong_AsLongLong(slot) : -1;
        Py_XDECREF(slot);
        Py_XDECREF(item);
        if (slots[place] < 0) return false;
    }
    return true;
}

/* A result that the caller may keep and change. An array that a kernel has just written is given away once. */
static PyObject *result_in(Runner *self, Frame *frame, int64_t index) {
    bool is_fresh;
    PyObject *value = value_of_slot(frame, index, frame->new_array, &is_fresh);
    if (!value) return NULL;
    const struct slot *slot = &frame->frame.slots[index];
    if (is_fresh) {
        if (slot->storage) slot->storage->is_fresh = false;
        return value;
    }
    PyObject *copy = slot->element != OPAQUE && slot->is_dense
                         ? copy_of_slot(slot, frame->new_array)
                         : PyObject_CallFunctionObjArgs(self->detach, value, NULL);
    Py_DECREF(value);
    return copy;
}

/* Runs a `DirectStep`, from slots and constants into slots. */
static bool take_step(Frame *frame, PyObject *step) {
    PyObject *sources = PyTuple_GetItem(step, 1), *outputs = PyTuple_GetItem(step, 2);
    const Py_ssize_t count = PyTuple_Size(sources);
    PyObject *inputs = PyTuple_New(count);
    for (Py_ssize_t place = 0; inputs && place < count; place++) {
        PyObject *source = PyTuple_GetItem(sources, place);
        bool is_fresh;
        PyObject *input = !PyLong_CheckExact(source)
                              ? Py_NewRef(source)
                              : value_of_slot(frame, PyLong_AsLongLong(source), frame->new_array, &is_fresh);
        if (!input || PyTuple_SetItem(inputs, place, input)) Py_CLEAR(inputs);
    }
    PyObject *results = inputs ? PyObject_Call(PyTuple_GetItem(step, 0), inputs, NULL) : NULL;
    Py_XDECREF(inputs);
    if (results && !PyTuple_Check(results)) results = Py_BuildValue("(N)", results);
    for (Py_ssize_t place = 0; results && place < PyTuple_Size(outputs); place++) {
        PyObject *output = PyTuple_GetItem(outputs, place);
        PyObject *result = PyTuple_GetItem(results, PyLong_AsSsize_t(PyTuple_GetItem(output, 0)));
        const int64_t slot = PyLong_AsLongLong(PyTuple_GetItem(output, 1));
        if (!result || !put_in_slot(frame, slot, result, PyTuple_GetItem(output, 2) == Py_True)) Py_CLEAR(results);
    }
    Py_XDECREF(results);
    return results != NULL;
}

/* Serves the steps on strings and maps, and gives the first other event. A `Host` starts with its node. */
static int after_direct_steps(Runner *self, Frame *frame, int event) {
    while (event == EVENT_HOST) {
        PyObject *step = entry_of(self->direct_steps, PyTuple_GetItem((PyObject *)frame->frame.subject, 0));
        if (!step) break;
        event = take_step(frame, step) ? resume_run(frame) : -1;
        Py_DECREF(step);
    }
    return event;
}

static bool replay_to_the_end(Runner *self, Frame *frame, PyObject *cancellation) {
    int64_t bytes = 0;
    for (Py_ssize_t index = 0; index < self->input_count; index++) bytes += bytes_in(&frame->frame.slots[index]);
    const bool is_brief = frame->frame.is_brief = bytes < self->brief_bytes;
    int event = resume_run(frame);
    const bool has_ended_a_plan = event == EVENT_FINISHED || event == EVENT_HOST;
    if (!is_brief && has_ended_a_plan && frame->nanoseconds_without_python < MOST_BRIEF_NANOSECONDS)
        self->brief_bytes = bytes + 1;
    frame->frame.is_brief = false;
    event = after_direct_steps(self, frame, event);
    if (event <= EVENT_FINISHED) return event == EVENT_FINISHED;
    PyObject *served = PyObject_CallFunction(self->serve, "iOO", event, frame, cancellation);
    Py_XDECREF(served);
    return served != NULL;
}

static PyObject *results_in(Runner *self, Frame *frame, const int64_t *slots, Py_ssize_t count) {
    PyObject *results = PyList_New(count);
    for (Py_ssize_t place = 0; results && place < count; place++) {
        PyObject *result = result_in(self, frame, slots[place]);
        if (!result || PyList_SetItem(results, place, result)) Py_CLEAR(results);
    }
    return results;
}

static const int *flag_of(PyObject *cancellation) {
    static const int never_raised;
    if (cancellation == Py_None) return &never_raised;
    PyObject *address = PyObject_GetAttr(cancellation, address_name);
    const int *flag = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    return flag;
}

/* A run that fails drops its frame, and all that is in it. */
static PyObject *run_into(Runner *self, const int64_t *slots, Py_ssize_t count, PyObject *feeds,
                          PyObject *cancellation) {
    const int *flag = flag_of(cancellation);
    if (!flag) return NULL;
    IdleFrames *idle_frames = (IdleFrames *)self->idle_frames;
    Frame *frame = take_idle_frame(idle_frames);
    if (!frame && !(frame = (Frame *)PyObject_CallFunctionObjArgs((PyObject *)frame_type, self->new_array, NULL)))
        return NULL;
    begin_run(frame, (const int64_t *)self->site, (struct thread_pool *)self->pool, flag, 0);
    PyObject *results = NULL;
    const enum outcome outcome = fill_inputs(self, frame, feeds);
    if (outcome == DECLINED) {
        empty_slots(frame);
        results = Py_NewRef(Py_None);
    } else if (outcome == ACCEPTED) {
        /* The epoch keeps the plans alive that this run may be in, and so the constants among its results. */
        struct pin *epoch = take_pin((Anchor *)self->epoch, NULL);
        if (replay_to_the_end(self, frame, cancellation) && (results = results_in(self, frame, slots, count)))
            end_run(frame);
        release_pin(epoch);
    }
    if (results && !frame->is_oversized) keep_idle_frame(idle_frames, frame);
    else Py_DECREF((PyObject *)frame);
    return results;
}

static bool is_ready(const Runner *self) {
    for (Py_ssize_t left = PyTuple_Size(self->obstacles); left--;)
        if (PyDict_Size(PyTuple_GetItem(self->obstacles, left))) return false;
    return !atomic_load_explicit(&self->is_disabled, memory_order_relaxed);
}

static Py_ssize_t count_of(PyObject *names) {
    return PyList_CheckExact(names) ? PyList_Size(names) : PyTuple_CheckExact(names) ? PyTuple_Size(names) : 0;
}

PyObject *runner_run(Runner *self, PyObject *const *arguments, Py_ssize_t argument_count) {
    if (argument_count != 2 && !has_arguments(argument_count, 3)) return NULL;
    PyObject *names = arguments[0], *feeds = arguments[1], *cancellation = argument_count == 3 ? arguments[2] : Py_None;
    const Py_ssize_t count = count_of(names == Py_None ? self->outputs : names);
    if (!count || !PyDict_CheckExact(feeds) || !is_ready(self)) Py_RETURN_NONE;
    int64_t few[MOST_SLOTS_ON_STACK], *slots = count <= MOST_SLOTS_ON_STACK ? few : malloc((size_t)count * sizeof *few);
    if (!slots) return PyErr_NoMemory();
    PyObject *results = find_slots(self, names, slots, count) ? run_into(self, slots, count, feeds, cancellation)
                        : PyErr_Occurred()                    ? NULL
                                                              : Py_NewRef(Py_None);
    if (slots != few) free(slots);
    return results;
}

bool has_brief_runs(const Runner *self) { return self->brief_bytes > 0; }

static PyObject *runner_disable(Runner *self, PyObject *Py_UNUSED(nothing)) {
    self->is_disabled = true;
    Py_RETURN_NONE;
}

static bool read_input(struct input *input, PyObject *described) {
    PyObject *shape;
    if (!PyArg_ParseTuple(described, "OOOpOO", &input->name, &input->dtype, &shape, &input->is_required,
                          &input->default_value, &input->key_type))
        return false;
    input->rank = shape == Py_None ? ANY : (int)PyTuple_Size(shape);
    if (input->rank > MAX_RANK || !PyArray_DescrCheck(input->dtype)) input->dtype = Py_None, input->rank = ANY;
    for (int axis = 0; axis < input->rank; axis++) input->sizes[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
    return !PyErr_Occurred();
}

static bool read_arguments(Runner *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"site",    "pool",         "epoch",  "idle_frames", "new_array",    "serve", "inputs",
                            "outputs", "output_slots", "detach", "obstacles",   "direct_steps", NULL};
    PyObject *inputs;
    if (!(self->arguments = PyDict_Copy(keywords)) ||
        !PyArg_ParseTupleAndKeywords(arguments, keywords, "$KKO!O!OOO!O!O!OO!O!", names, &self->site, &self->pool,
                                     anchor_type, &self->epoch, idle_frames_type, &self->idle_frames, &self->new_array,
                                     &self->serve, &PyTuple_Type, &inputs, &PyTuple_Type, &self->outputs, &PyDict_Type,
                                     &self->output_slots, &self->detach, &PyTuple_Type, &self->obstacles, &PyDict_Type,
                                     &self->direct_steps))
        return false;
    self->input_count = PyTuple_Size(inputs);
    if (!(self->inputs = calloc((size_t)self->input_count + 1, sizeof *self->inputs))) return PyErr_NoMemory();
    for (Py_ssize_t index = 0; index < self->input_count; index++)
        if (!read_input(&self->inputs[index], PyTuple_GetItem(inputs, index))) return false;
    return true;
}

static PyObject *runner_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !read_arguments((Runner *)self, arguments, keywords)) Py_CLEAR(self);
    return self;
}

/* An operator that is written in Python may refer to its own session, and the collector must see that cycle. */
static int runner_traverse(Runner *self, visitproc visit, void *arg) {
    Py_VISIT(self->arguments);
    return 0;
}

static void runner_dealloc(Runner *self) {
    PyObject_GC_UnTrack(self);
    free(self->inputs);
    Py_XDECREF(self->arguments);
    PyObject_GC_Del(self);
}

bool add_runner_type(PyObject *module) {
    static PyMethodDef methods[] = {METHOD(runner, run, METH_FASTCALL), METHOD(runner, disable, METH_NOARGS), {0}};
    PyType_Slot slots[] = {{Py_tp_new, runner_new}, {Py_tp_dealloc, runner_dealloc}, {Py_tp_traverse, runner_traverse},
                           {Py_tp_methods, methods}, {0}};
    PyType_Spec specification = {"pyort.kernels._frames.Runner", sizeof(Runner), 0,
                                 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
    return (address_name = PyUnicode_InternFromString("address")) && (runner_type = add_type(module, &specification));
}
