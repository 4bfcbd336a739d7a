/* Slots, and the heap from which they get memory without asking Python. */
#include "frame.h"

#include <stdlib.h>
#include <string.h>

/* Four classes of size in each octave waste at most a fifth, and a buffer may serve the sizes of one octave. */
enum { CLASSES_PER_OCTAVE = 4, LEAST_OCTAVE = 6 };

/* Up to this size a heap keeps every buffer, so that a warm run never has to ask Python for one. */
enum { MOST_UNTRIMMED_BYTES = 32 << 20 };

static int class_of(int64_t bytes) {
    if (bytes <= 1 << LEAST_OCTAVE) return 0;
    const int octave = 63 - __builtin_clzll((uint64_t)bytes - 1);
    return (octave - LEAST_OCTAVE) * CLASSES_PER_OCTAVE + (int)((bytes - 1) >> (octave - 2) & 3) + 1;
}

int64_t capacity_for(int64_t bytes) {
    if (bytes >= (int64_t)1 << 62) return bytes; /* No allocator has that much. */
    const int size_class = class_of(bytes);
    return (int64_t)(CLASSES_PER_OCTAVE + size_class % CLASSES_PER_OCTAVE)
           << (size_class / CLASSES_PER_OCTAVE + LEAST_OCTAVE - 2);
}

static void push(struct storage **list, struct storage *storage) {
    storage->next = *list;
    *list = storage;
}

static struct storage *pop(struct storage **list) {
    struct storage *storage = *list;
    if (storage) *list = storage->next;
    return storage;
}

struct storage *take_buffer(struct frame *frame, int64_t bytes) {
    struct storage *buffer = NULL;
    for (int size_class = class_of(bytes), last = size_class + CLASSES_PER_OCTAVE; !buffer && size_class <= last;)
        buffer = pop(&frame->idle_buffers[size_class++]);
    if (!buffer && bytes < LEAST_ALLOCATED_BYTES) {
        const int64_t capacity = capacity_for(bytes);
        _Static_assert(sizeof *buffer <= ALIGNMENT, "the record lies in front of the data");
        if (posix_memalign((void **)&buffer, ALIGNMENT, (size_t)(ALIGNMENT + capacity))) return NULL;
        *buffer = (struct storage){.capacity = capacity, .data = (char *)buffer + ALIGNMENT};
        frame->heap_size += capacity;
    }
    if (buffer && buffer->last_run != frame->run) {
        buffer->last_run = frame->run;
        frame->heap_used += buffer->capacity;
    }
    return buffer;
}

static void drop_classes(struct frame *frame, int first, int end) {
    for (int size_class = first; size_class < end; size_class++)
        for (struct storage *buffer; (buffer = pop(&frame->idle_buffers[size_class]));) {
            frame->heap_size -= buffer->capacity;
            push(&frame->dropped, buffer);
        }
}

void add_buffer(struct frame *frame, struct storage *buffer) {
    if (frame->heap_size > MOST_UNTRIMMED_BYTES)
        drop_classes(frame, class_of(LEAST_ALLOCATED_BYTES) + 1, class_of(buffer->capacity));
    frame->heap_size += buffer->capacity;
    push(&frame->idle_buffers[class_of(buffer->capacity)], buffer);
}

void empty_heap(struct frame *frame) { drop_classes(frame, 0, SIZE_CLASSES); }

void release_slot(struct frame *frame, struct slot *slot) {
    struct storage *storage = slot->storage;
    if (storage && !--storage->references)
        push(storage->capacity ? &frame->idle_buffers[class_of(storage->capacity)] : &frame->dropped, storage);
    slot->storage = NULL;
    slot->element = OPAQUE;
}

void assign_slot(struct frame *frame, struct slot *slot, const struct slot *value) {
    if (slot == value) return;
    if (value->storage) value->storage->references++;
    release_slot(frame, slot);
    *slot = *value;
}

int64_t bytes_in(const struct slot *slot) {
    static const uint8_t item_sizes[TYPE_COUNT] = {
        [FLOAT] = 4, [UINT8] = 1, [INT8] = 1,    [UINT16] = 2, [INT16] = 2,  [INT32] = 4,
        [INT64] = 8, [BOOL] = 1,  [FLOAT16] = 2, [DOUBLE] = 8, [UINT32] = 4, [UINT64] = 8,
    };
    uint64_t bytes = item_sizes[slot->element]; /* The other sizes of an empty tensor may overflow. */
    for (int axis = 0; axis < slot->rank; axis++) bytes *= (uint64_t)slot->sizes[axis];
    return (int64_t)bytes;
}

/* Every run writes these arrays, so they share no line of the cache with what another thread may write. */
static bool reserve(void *array, int64_t *count, int64_t wanted, size_t item_size) {
    enum { CACHE_LINE = 128 };
    if (wanted <= *count) return true;
    wanted += wanted / 2;
    const size_t bytes = ((size_t)wanted * item_size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    char *grown = aligned_alloc(CACHE_LINE, bytes);
    if (!grown) return false;
    memset(grown, 0, bytes);
    if (*count) memcpy(grown, *(void **)array, (size_t)*count * item_size);
    free(*(void **)array);
    *(void **)array = grown;
    *count = wanted;
    return true;
}

bool reserve_slots(struct frame *frame, int64_t count) {
    return reserve(&frame->slots, &frame->slot_count, count, sizeof *frame->slots);
}

bool reserve_offers(struct frame *frame, int64_t count) {
    return reserve(&frame->offers, &frame->offer_count, count, sizeof *frame->offers);
}

bool reserve_registers(struct frame *frame, int64_t count) {
    return reserve(&frame->registers, &frame->register_count, count, sizeof *frame->registers);
}
