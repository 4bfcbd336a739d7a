/* What the types of the module `pyort.kernels._frames` share. `_frames.pyi` describes them. */
#pragma once

#include "../../memory/extension.h"
#include "frame.h"

typedef struct Frame {
    PyObject_HEAD
    struct frame frame;
    PyObject *new_array, *workspace;
    int64_t slack_runs, slack_since;
    /* These are of the whole run, and of its last stretch. */
    int64_t nanoseconds_without_python, last_work_nanoseconds;
    bool is_oversized;
    struct Frame *next_idle;
} Frame;

typedef struct Anchor Anchor;
typedef struct IdleFrames IdleFrames;
typedef struct Runner Runner;

extern PyTypeObject *anchor_type, *frame_type, *idle_frames_type, *runner_type;

bool add_anchor_type(PyObject *module);
bool add_idle_frames_type(PyObject *module);
bool add_runner_type(PyObject *module);

/* A pin keeps the anchor's present value alive, which goes into `value` unless that is NULL. None needs no pin. */
struct pin *take_pin(Anchor *self, PyObject **value);
void release_pin(struct pin *pin);

PyObject *runner_run(Runner *self, PyObject *const *arguments, Py_ssize_t argument_count);
bool has_brief_runs(const Runner *self);

/* The reference moves with the frame. There may be no frame to take. */
Frame *take_idle_frame(IdleFrames *self);
void keep_idle_frame(IdleFrames *self, Frame *frame);

/* The type's number in ONNX, or `OPAQUE`. */
int element_of(PyArray_Descr *dtype);

/* The steps of a run. `resume_run` gives the next event that needs Python's code, or -1 after an exception. */
void begin_run(Frame *self, const int64_t *site, struct thread_pool *pool, const int *canceled, int64_t flags);
bool put_in_slot(Frame *self, int64_t index, PyObject *object, bool is_fresh);
int resume_run(Frame *self);
void end_run(Frame *self);

/* Undoes `put_in_slot`, for a run that does not take place. */
void empty_slots(Frame *self);

/* The slot's value as a Python object, and whether only this run refers to that. */
PyObject *value_of_slot(Frame *self, int64_t index, PyObject *new_array, bool *is_fresh);

/* A new array with the elements of a dense slot. */
PyObject *copy_of_slot(const struct slot *slot, PyObject *new_array);
