/* The type `IdleFrames`: a stack of frames for each lane. */
#include "module.h"

struct stack {
    lane_lock lock;
    Frame *top;
    char gap[CACHE_LINE]; /* Python doesn't align an object to a line of the cache. */
};

struct IdleFrames {
    PyObject_HEAD
    struct stack stacks[LANE_COUNT];
};

PyTypeObject *idle_frames_type;

/* A frame may hold a large workspace, so another lane's is better than a new one. */
Frame *take_idle_frame(IdleFrames *self) {
    Frame *frame = NULL;
    for (int lane = own_lane(), end = lane + LANE_COUNT; !frame && lane < end; lane++) {
        struct stack *stack = &self->stacks[lane % LANE_COUNT];
        lock_lane(&stack->lock);
        if ((frame = stack->top)) stack->top = frame->next_idle;
        unlock_lane(&stack->lock);
    }
    return frame;
}

void keep_idle_frame(IdleFrames *self, Frame *frame) {
    struct stack *stack = &self->stacks[own_lane()];
    lock_lane(&stack->lock);
    frame->next_idle = stack->top;
    stack->top = frame;
    unlock_lane(&stack->lock);
}

static void drop_frames(IdleFrames *self) {
    for (Frame *frame; (frame = take_idle_frame(self));) Py_DECREF((PyObject *)frame);
}

static PyObject *idle_pop(IdleFrames *self, PyObject *Py_UNUSED(nothing)) {
    Frame *frame = take_idle_frame(self);
    return frame ? (PyObject *)frame : PyErr_Format(PyExc_IndexError, "no frame is idle");
}

static PyObject *idle_append(IdleFrames *self, PyObject *frame) {
    if (!Py_IS_TYPE(frame, frame_type)) return PyErr_Format(PyExc_TypeError, "expected a frame");
    keep_idle_frame(self, (Frame *)Py_NewRef(frame));
    Py_RETURN_NONE;
}

static PyObject *idle_clear(IdleFrames *self, PyObject *Py_UNUSED(nothing)) {
    drop_frames(self);
    Py_RETURN_NONE;
}

static void idle_dealloc(IdleFrames *self) {
    drop_frames(self);
    PyObject_Free(self);
}

bool add_idle_frames_type(PyObject *module) {
    static PyMethodDef methods[] = {
        METHOD(idle, pop, METH_NOARGS), METHOD(idle, append, METH_O), METHOD(idle, clear, METH_NOARGS), {0}};
    PyType_Slot slots[] = {
        {Py_tp_new, PyType_GenericNew}, {Py_tp_dealloc, idle_dealloc}, {Py_tp_methods, methods}, {0}};
    PyType_Spec specification = {"pyort.kernels._frames.IdleFrames", sizeof(IdleFrames), 0, Py_TPFLAGS_DEFAULT, slots};
    return (idle_frames_type = add_type(module, &specification));
}
