/* Hands an arena's small blocks out again without running Python, which costs more than a small model's arithmetic.
 *
 * An array's base is a lease on a block. When the last view is gone, the lease puts the block on a shelf, where the
 * next array of that size finds it. Results that the caller collects never come back, so those are cut from batches. */
#include "recycler.h"

#include <stdlib.h>
#include <string.h>

/* Above the first of these, filling an array costs far more than making it. */
enum { LARGEST_RECYCLED = 1 << 20, MOST_IDLE_BYTES = 8 << 20, MOST_IDLE_BLOCKS = 64 };

/* Small results take a power of two, and larger ones a step of an octave, so that many shapes share their blocks. */
enum { LEAST_ROOM_BITS = 6, LARGEST_BATCHED_BITS = 14, OCTAVE_STEP_BITS = 3 };
enum { LEAST_BATCH_BYTES = 4096, LEAST_BATCH_COUNT = 16 };

/* A result that needs a new block adds to the demand for its size, and a reuse or a batch takes one off. So batches
 * begin if the caller keeps more than a ninth of its results, and a single block now and then shows if it still
 * does. */
enum { DEMAND_OF_A_MISS = 8, DEMAND_FOR_BATCHES = 16 * DEMAND_OF_A_MISS };

struct block {
    PyObject *owner; /* This is an array of bytes from the arena's regions. */
    int64_t size;
};

typedef struct {
    PyObject_HEAD
    struct shelf *shelf;
    struct block block;
} Lease;

/* The block from which results of one size are being cut. */
struct batch {
    Lease *lease;
    int64_t used, demand;
};

/* The state of one lane. It lasts until its recycler and all its leases are gone. */
struct shelf {
    _Alignas(CACHE_LINE) lane_lock lock;
    bool is_closed;
    int64_t references, reuses, idle_count, idle_bytes;
    struct block idle[MOST_IDLE_BLOCKS]; /* The oldest comes first. */
    struct batch batches[LARGEST_BATCHED_BITS - LEAST_ROOM_BITS + 1];
};

typedef struct {
    PyObject_HEAD
    PyObject *new_array;
    int is_frugal;
    struct shelf *shelves[LANE_COUNT];
} Recycler;

static PyTypeObject *lease_type;

static char *data_of(const Lease *lease) { return PyArray_DATA((PyArrayObject *)lease->block.owner); }

/* The caller holds the shelf's lock. */
static struct block take_idle(struct shelf *shelf, int64_t place) {
    const struct block block = shelf->idle[place];
    memmove(shelf->idle + place, shelf->idle + place + 1, (size_t)(--shelf->idle_count - place) * sizeof block);
    shelf->idle_bytes -= block.size;
    return block;
}

/* Takes the lock that it is given off. Freeing a block runs Python, so that never happens under the lock. */
static void drop_oldest_and_unlock(struct shelf *shelf) {
    const struct block oldest = take_idle(shelf, 0);
    unlock_lane(&shelf->lock);
    Py_DECREF(oldest.owner);
}

static void release_and_unlock(struct shelf *shelf) {
    const bool is_last = !--shelf->references;
    unlock_lane(&shelf->lock);
    if (is_last) free(shelf);
}

static void lease_dealloc(Lease *self) {
    struct shelf *shelf = self->shelf;
    const struct block block = self->block;
    PyObject_Free(self);
    lock_lane(&shelf->lock);
    while (shelf->idle_count == MOST_IDLE_BLOCKS || shelf->idle_bytes + block.size > MOST_IDLE_BYTES) {
        drop_oldest_and_unlock(shelf);
        lock_lane(&shelf->lock);
    }
    const bool is_kept = !shelf->is_closed;
    if (is_kept) shelf->idle[shelf->idle_count++] = block, shelf->idle_bytes += block.size;
    release_and_unlock(shelf);
    if (!is_kept) Py_DECREF(block.owner);
}

/* numpy asks an array's base for this before it makes the array writable again. */
static int lease_get_buffer(Lease *self, Py_buffer *view, int flags) {
    return PyBuffer_FillInfo(view, (PyObject *)self, data_of(self), self->block.size, false, flags);
}

static void drop_idle(Recycler *self) {
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        struct shelf *shelf = self->shelves[lane];
        for (lock_lane(&shelf->lock); shelf->idle_count; lock_lane(&shelf->lock)) drop_oldest_and_unlock(shelf);
        unlock_lane(&shelf->lock);
    }
}

static void replace_batch(struct shelf *shelf, struct batch *batch, Lease *lease, int64_t used) {
    lock_lane(&shelf->lock);
    Lease *before = batch->lease;
    batch->lease = lease, batch->used = used;
    batch->demand = lease && batch->demand ? batch->demand - 1 : 0;
    unlock_lane(&shelf->lock);
    Py_XDECREF((PyObject *)before);
}

static void end_batches(Recycler *self) {
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        struct shelf *shelf = self->shelves[lane];
        for (size_t at = 0; at < sizeof shelf->batches / sizeof *shelf->batches; at++)
            replace_batch(shelf, &shelf->batches[at], NULL, 0);
    }
}

/* The newest idle block of this size, or one without an owner. The caller holds the lock. */
static struct block reused(struct shelf *shelf, int64_t size) {
    for (int64_t place = shelf->idle_count; place--;)
        if (shelf->idle[place].size == size) return shelf->reuses++, take_idle(shelf, place);
    return (struct block){NULL, size};
}

/* Leases a block, which the regions give first if it has no owner. It takes the block over, also if it fails. */
static Lease *lease_of(Recycler *self, struct shelf *shelf, struct block block, bool is_frugal) {
    if (!block.owner) {
        if (is_frugal) drop_idle(self);
        block.owner =
            PyObject_CallFunction(self->new_array, "(L)N", (long long)block.size, PyArray_DescrFromType(NPY_UINT8));
        if (!block.owner) return NULL;
    }
    Lease *lease = PyObject_New(Lease, lease_type);
    if (!lease) {
        Py_DECREF(block.owner);
        return NULL;
    }
    lease->shelf = shelf, lease->block = block;
    lock_lane(&shelf->lock);
    shelf->references++;
    unlock_lane(&shelf->lock);
    return lease;
}

/* It takes the reference to the lease over, and passes a failure to get one on. */
static PyObject *array_in(Lease *lease, int64_t offset, const struct layout *layout) {
    PyObject *array = lease ? array_over(layout, data_of(lease) + offset) : NULL;
    if (!array) Py_XDECREF((PyObject *)lease);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, (PyObject *)lease)) Py_CLEAR(array);
    return array;
}

static Lease *block_of_size(Recycler *self, struct shelf *shelf, int64_t size, bool is_frugal) {
    lock_lane(&shelf->lock);
    const struct block block = reused(shelf, size);
    unlock_lane(&shelf->lock);
    return lease_of(self, shelf, block, is_frugal);
}

static PyObject *small_result(Recycler *self, struct shelf *shelf, int room_bits, const struct layout *layout) {
    const int64_t room = 1 << room_bits;
    struct batch *batch = &shelf->batches[room_bits - LEAST_ROOM_BITS];
    lock_lane(&shelf->lock);
    const struct block block = reused(shelf, room);
    if (!block.owner && batch->lease && batch->used < batch->lease->block.size) {
        Lease *lease = (Lease *)Py_NewRef((PyObject *)batch->lease);
        const int64_t offset = (batch->used += room) - room;
        unlock_lane(&shelf->lock);
        return array_in(lease, offset, layout);
    }
    const bool is_single = block.owner || batch->demand < DEMAND_FOR_BATCHES;
    if (is_single) batch->demand += block.owner ? -(batch->demand > 0) : DEMAND_OF_A_MISS;
    unlock_lane(&shelf->lock);
    if (is_single) return array_in(lease_of(self, shelf, block, self->is_frugal), 0, layout);

    const int64_t size = room * LEAST_BATCH_COUNT > LEAST_BATCH_BYTES ? room * LEAST_BATCH_COUNT : LEAST_BATCH_BYTES;
    Lease *lease = block_of_size(self, shelf, size, self->is_frugal);
    if (lease) replace_batch(shelf, batch, (Lease *)Py_NewRef((PyObject *)lease), room);
    return array_in(lease, 0, layout);
}

static bool is_recycled(struct layout *layout, PyObject *const *arguments) {
    return read_layout(layout, arguments[0], arguments[1]) && layout->bytes <= LARGEST_RECYCLED;
}

static PyObject *from_regions(Recycler *self, PyObject *const *arguments, bool is_frugal) {
    if (is_frugal) drop_idle(self);
    return PyObject_CallFunctionObjArgs(self->new_array, arguments[0], arguments[1], NULL);
}

static PyObject *recycler_empty(Recycler *self, PyObject *const *arguments, Py_ssize_t count) {
    struct layout layout;
    if (!has_arguments(count, 2)) return NULL;
    if (!is_recycled(&layout, arguments)) return from_regions(self, arguments, true);
    return array_in(block_of_size(self, self->shelves[own_lane()], layout.bytes, true), 0, &layout);
}

static PyObject *recycler_result(Recycler *self, PyObject *const *arguments, Py_ssize_t count) {
    struct layout layout;
    if (!has_arguments(count, 2)) return NULL;
    if (!is_recycled(&layout, arguments)) return from_regions(self, arguments, self->is_frugal);
    struct shelf *shelf = self->shelves[own_lane()];
    const int bits = 64 - __builtin_clzll((uint64_t)(layout.bytes - 1) | ((1 << LEAST_ROOM_BITS) - 1));
    if (bits <= LARGEST_BATCHED_BITS) return small_result(self, shelf, bits, &layout);
    const int64_t step = 1 << (bits - 1 - OCTAVE_STEP_BITS);
    return array_in(block_of_size(self, shelf, (layout.bytes + step - 1) & -step, self->is_frugal), 0, &layout);
}

static PyObject *recycler_drop_idle(Recycler *self, PyObject *Py_UNUSED(nothing)) {
    drop_idle(self);
    Py_RETURN_NONE;
}

static PyObject *recycler_drop_all(Recycler *self, PyObject *Py_UNUSED(nothing)) {
    end_batches(self);
    drop_idle(self);
    Py_RETURN_NONE;
}

static PyObject *recycler_reuses(Recycler *self, PyObject *Py_UNUSED(nothing)) {
    int64_t reuses = 0;
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        lock_lane(&self->shelves[lane]->lock);
        reuses += self->shelves[lane]->reuses;
        unlock_lane(&self->shelves[lane]->lock);
    }
    return PyLong_FromLongLong(reuses);
}

static PyObject *recycler_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *new_array;
    int is_frugal;
    if (!PyArg_ParseTuple(arguments, "Op", &new_array, &is_frugal)) return NULL;
    struct shelf *shelves[LANE_COUNT];
    int count = 0;
    while (count < LANE_COUNT && (shelves[count] = aligned_alloc(CACHE_LINE, sizeof **shelves)))
        *shelves[count++] = (struct shelf){.references = 1};
    Recycler *self = count == LANE_COUNT ? PyObject_New(Recycler, type) : NULL;
    if (!self) {
        while (count) free(shelves[--count]);
        return PyErr_NoMemory();
    }
    self->new_array = Py_NewRef(new_array), self->is_frugal = is_frugal;
    memcpy(self->shelves, shelves, sizeof shelves);
    return (PyObject *)self;
}

static void recycler_dealloc(Recycler *self) {
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        lock_lane(&self->shelves[lane]->lock);
        self->shelves[lane]->is_closed = true;
        unlock_lane(&self->shelves[lane]->lock);
    }
    end_batches(self);
    drop_idle(self);
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        lock_lane(&self->shelves[lane]->lock);
        release_and_unlock(self->shelves[lane]);
    }
    Py_DECREF(self->new_array);
    PyObject_Free(self);
}

bool add_recycler_type(PyObject *module) {
    static PyMethodDef methods[] = {
        METHOD(recycler, empty, METH_FASTCALL),   METHOD(recycler, result, METH_FASTCALL),
        METHOD(recycler, drop_idle, METH_NOARGS), METHOD(recycler, drop_all, METH_NOARGS),
        METHOD(recycler, reuses, METH_NOARGS),    {0},
    };
    PyType_Slot lease_slots[] = {{Py_tp_dealloc, lease_dealloc}, {Py_bf_getbuffer, lease_get_buffer}, {0}};
    PyType_Slot slots[] = {{Py_tp_new, recycler_new}, {Py_tp_dealloc, recycler_dealloc}, {Py_tp_methods, methods}, {0}};
    PyType_Spec lease = {"pyort.memory._arrays.Lease", sizeof(Lease), 0,
                         Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, lease_slots};
    PyType_Spec recycler = {"pyort.memory._arrays.Recycler", sizeof(Recycler), 0, Py_TPFLAGS_DEFAULT, slots};
    return (lease_type = add_type(module, &lease)) && add_type(module, &recycler);
}
