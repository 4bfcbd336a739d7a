/* The type `Anchor`. Without a GIL, threads that count references to one object slow each other down more than a tiny
 * run takes. So each lane has a pin, which holds one reference, and runs count their uses of that. */
#include "module.h"

#include <stdlib.h>

struct pin {
    _Alignas(CACHE_LINE) atomic_long uses;
    PyObject *value;
};

struct Anchor {
    PyObject_HEAD
    struct lane {
        char gap[CACHE_LINE]; /* Python doesn't align an object to a line of the cache. */
        lane_lock lock;
        struct pin *pin;
        atomic_uint runs;
    } lanes[LANE_COUNT];
    atomic_int busy_lanes;
};

PyTypeObject *anchor_type;

struct pin *take_pin(Anchor *self, PyObject **value) {
    struct lane *lane = &self->lanes[own_lane()];
    lock_lane(&lane->lock);
    struct pin *pin = lane->pin;
    if (pin) atomic_fetch_add_explicit(&pin->uses, 1, memory_order_relaxed);
    unlock_lane(&lane->lock);
    if (value) *value = pin ? pin->value : Py_None;
    return pin;
}

void release_pin(struct pin *pin) {
    if (!pin || atomic_fetch_sub_explicit(&pin->uses, 1, memory_order_acq_rel) > 1) return;
    Py_DECREF(pin->value);
    free(pin);
}

static PyObject *anchor_hold(Anchor *self, PyObject *value) {
    for (struct lane *lane = self->lanes; lane < self->lanes + LANE_COUNT; lane++) {
        struct pin *pin = value == Py_None ? NULL : aligned_alloc(CACHE_LINE, sizeof *pin);
        if (pin) *pin = (struct pin){1, Py_NewRef(value)};
        else if (value != Py_None) return PyErr_NoMemory();
        lock_lane(&lane->lock);
        struct pin *before = lane->pin;
        lane->pin = pin;
        unlock_lane(&lane->lock);
        release_pin(before);
    }
    Py_RETURN_NONE;
}

/* The interpreter counts references to the caller's session in each call. Once two threads are busy with brief runs,
 * that is a large part of their time, so it is told to stop. Only the cycle collector then frees the session. */
static void stop_counting_if_busy(Anchor *self, const Runner *runner, PyObject *session) {
#ifdef Py_GIL_DISABLED
    enum { RUNS_OF_A_BUSY_LANE = 1000 };
    if (++self->lanes[own_lane()].runs == RUNS_OF_A_BUSY_LANE && ++self->busy_lanes >= 2 && has_brief_runs(runner))
        PyUnstable_Object_EnableDeferredRefcount(session);
#else
    (void)self, (void)runner, (void)session;
#endif
}

static PyObject *anchor_run(Anchor *self, PyObject *const *arguments, Py_ssize_t count) {
    if (!has_arguments(count, 3)) return NULL;
    PyObject *value;
    struct pin *pin = take_pin(self, &value);
    Runner *runner = Py_IS_TYPE(value, runner_type) ? (Runner *)value : NULL;
    if (runner) stop_counting_if_busy(self, runner, arguments[0]);
    PyObject *results = runner ? runner_run(runner, arguments + 1, 2) : Py_NewRef(Py_None);
    release_pin(pin);
    return results;
}

static PyObject *anchor_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *value, *self = PyArg_ParseTuple(arguments, "O", &value) ? PyType_GenericAlloc(type, 0) : NULL;
    PyObject *held = self ? anchor_hold((Anchor *)self, value) : NULL;
    if (!held) Py_CLEAR(self);
    Py_XDECREF(held);
#ifdef Py_GIL_DISABLED
    if (self) PyUnstable_Object_EnableDeferredRefcount(self);
#endif
    return self;
}

static int anchor_traverse(Anchor *self, visitproc visit, void *arg) {
    for (int lane = 0; lane < LANE_COUNT; lane++)
        if (self->lanes[lane].pin) Py_VISIT(self->lanes[lane].pin->value);
    return 0;
}

static void anchor_dealloc(Anchor *self) {
    PyObject_GC_UnTrack(self);
    for (int lane = 0; lane < LANE_COUNT; lane++) release_pin(self->lanes[lane].pin);
    PyObject_GC_Del(self);
}

bool add_anchor_type(PyObject *module) {
    static PyMethodDef methods[] = {METHOD(anchor, hold, METH_O), METHOD(anchor, run, METH_FASTCALL), {0}};
    PyType_Slot slots[] = {{Py_tp_new, anchor_new}, {Py_tp_dealloc, anchor_dealloc}, {Py_tp_traverse, anchor_traverse},
                           {Py_tp_methods, methods}, {0}};
    PyType_Spec specification = {"pyort.kernels._frames.Anchor", sizeof(Anchor), 0,
                                 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
    return (anchor_type = add_type(module, &specification));
}
