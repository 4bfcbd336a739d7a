/* The state of one run: its slots, its registers and its memory. A frame serves one run at a time, and then another. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "opcodes.h"

/* The numbers of ONNX's element types, as far as kernels can move them. Any other value is opaque. */
enum { OPAQUE, FLOAT, UINT8, INT8, UINT16, INT16, INT32, INT64, BOOL = 9, FLOAT16, DOUBLE, UINT32, UINT64, TYPE_COUNT };

enum { SIZE_CLASSES = 240 };

/* The heap takes smaller buffers from the C library, and asks Python for others from the session's allocator. */
enum { LEAST_ALLOCATED_BYTES = 16 << 10 };

/* With `EVENT_ALLOCATE`, the frame's number is the slot that needs an array from the session's allocator, or this. */
enum { NO_ORDINARY_SLOT = -1 };

/* Memory that slots share: a buffer of the frame's heap, or a value of Python's, whose capacity is 0. */
struct storage {
    int64_t references, capacity, last_run;
    void *object; /* the Python object that owns the memory, if one does */
    char *data;
    bool is_fresh; /* Nothing but this run refers to the object. */
    struct storage *next;
};

/* Holds a value between two plans. An empty slot has neither storage nor an element type; a constant has no storage. */
struct slot {
    struct storage *storage;
    char *data;
    int32_t element;
    int16_t rank;
    bool is_dense, is_reshaped;
    int64_t sizes[MAX_RANK];
};

struct frame {
    const int64_t *plan, *next_instruction, *site;
    struct slot *slots, requested;
    int64_t *registers;
    int64_t slot_count, register_count;
    struct slot *offers; /* by slot, the caller's buffers for outputs */
    int64_t offer_count;

    struct thread_pool *pool;
    const int *canceled;
    int64_t flags;
    bool holds_python;
    bool is_brief; /* Kernels may keep the GIL. That ends where the data decides on a size or on the next plan. */

    int64_t subject, number, jumps;
    bool has_overflowed;

    char *workspace;
    int64_t workspace_size, workspace_peak, heap_size, heap_used, run;
    struct storage *idle_buffers[SIZE_CLASSES];
    struct storage *dropped; /* Their objects are let go when Python is next at hand. */
};

/* Goes on from the frame's next instruction, or from its site if there is none, until something needs Python. */
enum event replay(struct frame *frame);

int64_t nanoseconds_on(clockid_t clock);

/* Each returns false if the C library has no memory. */
bool reserve_slots(struct frame *frame, int64_t count);
bool reserve_offers(struct frame *frame, int64_t count);
bool reserve_registers(struct frame *frame, int64_t count);

void release_slot(struct frame *frame, struct slot *slot);

/* Fills a slot, whose old value is released only once the new one is safe. */
void assign_slot(struct frame *frame, struct slot *slot, const struct slot *value);

int64_t bytes_in(const struct slot *slot);

/* The capacity of the heap's buffer for so many bytes. */
int64_t capacity_for(int64_t bytes);

/* A buffer with no references. If it is NULL, Python must add one, or the C library has no memory for a small one. */
struct storage *take_buffer(struct frame *frame, int64_t bytes);

/* Adds a buffer to the heap. A large heap drops the smaller idle ones that Python gave, since values tend to grow. */
void add_buffer(struct frame *frame, struct storage *buffer);

/* Drops all the idle buffers. */
void empty_heap(struct frame *frame);
