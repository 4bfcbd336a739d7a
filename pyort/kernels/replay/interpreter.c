/* Replays encoded plans, from one to the next, until the run ends or needs Python. */
#include <string.h>
#include <time.h>

#include "../thread_pool.h"
#include "frame.h"

#include "../dispatch.h"
#include "../pool/recording.h"

static const int64_t NANOSECONDS_BETWEEN_PAUSES = 200000000;

/* A loop that calls no kernel must let go of Python too. */
enum { MOST_JUMPS_WITH_PYTHON = 64 };

/* From this size on, copying an output out of the heap costs more than taking the GIL to allocate it. */
enum { LEAST_UNCOPIED_OUTPUT_BYTES = 1 << 20 };

/* Stands for no event, where a helper may give one. */
static const enum event GO_ON = EVENT_FINISHED;

void publish(int64_t *cell, int64_t address) { __atomic_store_n(cell, address, __ATOMIC_RELEASE); }

static const int64_t *linked_from(const int64_t *cell) {
    return (const int64_t *)__atomic_load_n(cell, __ATOMIC_ACQUIRE);
}

int64_t nanoseconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ll + time.tv_nsec;
}

static bool is_time_to_pause(const struct frame *frame, int64_t pause) {
    return !frame->holds_python && nanoseconds_on(CLOCK_MONOTONIC_COARSE) > pause;
}

static bool is_canceled(const struct frame *frame) { return __atomic_load_n(frame->canceled, __ATOMIC_RELAXED); }

static inline int64_t value_of(const struct frame *frame, int64_t operand) {
    return operand < 0 ? frame->plan[operand] : frame->registers[operand];
}

/* Reads the operands `element rank sizes...`, and returns what follows them. */
static const int64_t *describe(const struct frame *frame, struct slot *tensor, const int64_t *operands) {
    tensor->element = (int32_t)operands[0];
    tensor->rank = (int16_t)operands[1];
    for (int axis = 0; axis < tensor->rank; axis++) tensor->sizes[axis] = value_of(frame, operands[2 + axis]);
    return operands + 2 + tensor->rank;
}

static int64_t load(const char *address, int64_t element) {
    switch (element) {
    case BOOL: return *address != 0;
    case INT8: return *(const int8_t *)address;
    case INT16: return *(const int16_t *)address;
    case INT32: return *(const int32_t *)address;
    default: return *(const int64_t *)address;
    }
}

static enum event needs_buffer(struct frame *frame, int64_t bytes) {
    frame->number = capacity_for(bytes);
    return bytes < LEAST_ALLOCATED_BYTES ? EVENT_OUT_OF_MEMORY : EVENT_NEEDS_HEAP;
}

/* An array from Python needs no copy when Python reads it, and is cheap to ask for while the GIL is still held. */
static bool is_for_python_to_allocate(const struct frame *frame, enum purpose purpose, int64_t bytes) {
    if (purpose == FOR_OTHER_MEMORY || (frame->holds_python && bytes >= LEAST_ALLOCATED_BYTES)) return true;
    return purpose == FOR_OUTPUT && (frame->flags & RUN_HAS_DESTINATIONS || bytes >= LEAST_UNCOPIED_OUTPUT_BYTES);
}

static bool is_offered(const struct frame *frame, int64_t slot, const struct slot *wanted) {
    if (!(frame->flags & RUN_HAS_DESTINATIONS) || slot >= frame->offer_count) return false;
    const struct slot *offer = &frame->offers[slot];
    return offer->storage && offer->is_dense && offer->element == wanted->element && offer->rank == wanted->rank &&
           !memcmp(offer->sizes, wanted->sizes, (size_t)wanted->rank * sizeof *wanted->sizes);
}

static bool fits_on_stack(const struct slot *stack, const struct slot *item) {
    if (item->element == OPAQUE || item->rank == MAX_RANK) return false;
    return !stack->storage || (stack->element == item->element && stack->rank == item->rank + 1 &&
                               !memcmp(stack->sizes + 1, item->sizes, (size_t)item->rank * sizeof *item->sizes));
}

/* The stack's room doubles whenever it is full. After an event, nothing has changed. */
static enum event append(struct frame *frame, struct slot *stack, const struct slot *item) {
    const int64_t bytes = bytes_in(item), count = stack->storage ? stack->sizes[0] : 0, used = count * bytes;
    if (!stack->storage || used + bytes > stack->storage->capacity) {
        const int64_t wanted = 2 * used + bytes;
        struct slot grown = {take_buffer(frame, wanted), NULL, item->element, item->rank + 1, true, false, {0}};
        if (!grown.storage) return needs_buffer(frame, wanted);
        grown.data = grown.storage->data;
        memcpy(grown.sizes + 1, item->sizes, (size_t)item->rank * sizeof *item->sizes);
        if (used) memcpy(grown.data, stack->data, (size_t)used);
        assign_slot(frame, stack, &grown);
    }
    if (bytes) memcpy(stack->data + used, item->data, (size_t)bytes);
    stack->sizes[0] = count + 1;
    return GO_ON;
}

static bool call(struct frame *frame, const int64_t *instruction, struct thread_pool *pool) {
    const int64_t word_count = instruction[5], *patch = instruction + 7 + word_count;
    int64_t words[MAX_ARGUMENT_WORDS];
    memcpy(words, instruction + 7, (size_t)word_count * sizeof *words);
    for (int64_t left = instruction[6]; left--; patch += 3)
        words[patch[0]] = (int64_t)((uint64_t)value_of(frame, patch[1]) + (uint64_t)value_of(frame, patch[2]));
    kernel *function = (kernel *)instruction[3];
    if (!(frame->flags & RUN_IS_PROFILED)) return function(words, pool);
    const int64_t started = nanoseconds_on(CLOCK_MONOTONIC);
    const bool accepts = function(words, pool);
    frame->registers[instruction[1]] = nanoseconds_on(CLOCK_MONOTONIC) - started;
    record_end_of_call(pool);
    return accepts;
}

#define TARGET frame->registers[at[1]]
#define VALUE(operand) value_of(frame, at[operand])
#define SLOT(operand) (&frame->slots[at[operand]])
#define NEXT(operands)    \
    at += 1 + (operands); \
    continue
#define GUARD(condition)           \
    if (!(condition)) goto misfit; \
    NEXT(2)
#define JUMP(operand)                              \
    frame->site = (const int64_t *)at[operand]; \
    goto jumped

/* Returns to Python, and goes on at `resumption` afterwards. */
#define LEAVE(event, resumption) return frame->next_instruction = (resumption), (event)

static enum event interpret(struct frame *frame, struct thread_pool *pool) {
    const int64_t pause = frame->holds_python ? 0 : nanoseconds_on(CLOCK_MONOTONIC_COARSE) + NANOSECONDS_BETWEEN_PAUSES;
    const int64_t *at = frame->next_instruction, *candidate = NULL;
    int64_t jumps_left = MOST_JUMPS_WITH_PYTHON;
    if (!at) goto choose;
    for (;;) {
        switch ((enum opcode)at[0]) {
        case DO_MULTIPLY_ADD: {
            int64_t product;
            if (__builtin_mul_overflow(VALUE(2), VALUE(3), &product)) goto overflow;
            if (__builtin_add_overflow(product, VALUE(4), &TARGET)) goto overflow;
            NEXT(4);
        }
        case DO_FLOOR_DIVIDE: {
            const int64_t a = VALUE(2), b = VALUE(3);
            if (!b || (a == INT64_MIN && b == -1)) goto overflow;
            TARGET = a / b - (a % b && (a < 0) != (b < 0));
            NEXT(3);
        }
        case DO_MINIMUM: TARGET = VALUE(2) < VALUE(3) ? VALUE(2) : VALUE(3); NEXT(3);
        case DO_MAXIMUM: TARGET = VALUE(2) > VALUE(3) ? VALUE(2) : VALUE(3); NEXT(3);
        case DO_ADD_ALIGNED: {
            int64_t end;
            if (__builtin_add_overflow(VALUE(2), VALUE(3), &end) || end > INT64_MAX - ALIGNMENT) goto overflow;
            TARGET = (end + ALIGNMENT - 1) & -ALIGNMENT;
            NEXT(3);
        }
        case DO_OVERFLOW: goto overflow;
        case DO_GUARD_EQUAL: GUARD(VALUE(1) == VALUE(2));
        case DO_GUARD_UNEQUAL: GUARD(VALUE(1) != VALUE(2));
        case DO_GUARD_AT_LEAST: GUARD(VALUE(1) >= VALUE(2));
        case DO_MATCH:
            if (SLOT(2)->element != at[3] || SLOT(2)->rank != at[4]) goto misfit;
            for (int axis = 0; axis < at[4]; axis++) frame->registers[at[1] + axis] = SLOT(2)->sizes[axis];
            NEXT(4);
        case DO_ADDRESS:
            frame->number = at[2];
            if (!SLOT(2)->is_dense) LEAVE(EVENT_NEEDS_DENSE, at);
            TARGET = (int64_t)SLOT(2)->data;
            NEXT(2);
        case DO_LOAD:
            TARGET = load((const char *)(VALUE(2) + VALUE(3)), at[4]);
            frame->is_brief = false;
            NEXT(4);
        case DO_STORE:
            if (at[3] == INT32) *(int32_t *)(VALUE(1) + VALUE(2)) = (int32_t)VALUE(4);
            else *(int64_t *)(VALUE(1) + VALUE(2)) = VALUE(4);
            NEXT(4);
        case DO_WORKSPACE:
            frame->number = VALUE(2);
            if (frame->number > frame->workspace_size) LEAVE(EVENT_NEEDS_WORKSPACE, at);
            if (frame->number > frame->workspace_peak) frame->workspace_peak = frame->number;
            TARGET = (int64_t)frame->workspace;
            NEXT(2);
        case DO_ALLOCATE: {
            struct slot *tensor = &frame->requested;
            const int64_t bytes = VALUE(4), *next = describe(frame, tensor, at + 5);
            frame->subject = at[3];
            if (is_offered(frame, at[1], tensor)) {
                assign_slot(frame, SLOT(1), &frame->offers[at[1]]);
                at = next;
                continue;
            }
            if (is_for_python_to_allocate(frame, (enum purpose)at[2], bytes)) {
                const bool is_ordinary = at[2] != FOR_OTHER_MEMORY && !(frame->flags & RUN_HAS_DESTINATIONS);
                frame->number = is_ordinary ? at[1] : NO_ORDINARY_SLOT;
                LEAVE(EVENT_ALLOCATE, next);
            }
            if (!(tensor->storage = take_buffer(frame, bytes))) LEAVE(needs_buffer(frame, bytes), at);
            tensor->data = tensor->storage->data;
            tensor->is_dense = true;
            assign_slot(frame, SLOT(1), tensor);
            at = next;
            continue;
        }
        case DO_ALIAS: {
            struct slot *slot = SLOT(1);
            assign_slot(frame, slot, SLOT(2));
            slot->is_reshaped = true;
            at = describe(frame, slot, at + 3);
            continue;
        }
        case DO_CONSTANT: {
            struct slot *slot = SLOT(1);
            release_slot(frame, slot);
            slot->data = (char *)at[2];
            slot->is_dense = true;
            at = describe(frame, slot, at + 3);
            continue;
        }
        case DO_SHARE: assign_slot(frame, SLOT(1), SLOT(2)); NEXT(2);
        case DO_RELEASE: release_slot(frame, SLOT(1)); NEXT(1);
        case DO_APPEND: {
            if (!fits_on_stack(SLOT(1), SLOT(2))) {
                JUMP(3);
            }
            frame->number = at[2];
            const enum event event = SLOT(2)->is_dense ? append(frame, SLOT(1), SLOT(2)) : EVENT_NEEDS_DENSE;
            if (event != GO_ON) LEAVE(event, at);
            NEXT(3);
        }
        case DO_CALL: {
            const int64_t *next = at + 7 + at[5] + 3 * at[6];
            TARGET = -1;
            if (VALUE(2)) {
                if (frame->holds_python && !frame->is_brief) LEAVE(EVENT_LET_GO_OF_PYTHON, at);
                if (is_canceled(frame)) LEAVE(EVENT_PAUSED, at);
                frame->subject = at[4];
                if (!call(frame, at, pool)) LEAVE(EVENT_REFUSED, NULL);
                if (*next == DO_CALL && is_time_to_pause(frame, pause)) LEAVE(EVENT_PAUSED, next);
            }
            at = next;
            continue;
        }
        case DO_REPORT:
            if (frame->flags & RUN_IS_PROFILED) LEAVE(EVENT_REPORT, at + 1);
            NEXT(0);
        case DO_HOST: frame->subject = at[1]; LEAVE(EVENT_HOST, at + 2);
        case DO_JUMP: JUMP(1);
        case DO_JUMP_IF:
            if (VALUE(1)) {
                JUMP(2);
            }
            NEXT(2);
        case DO_FINISH: return EVENT_FINISHED;
        }

    overflow:
        frame->has_overflowed = true;
    misfit:
        candidate = frame->plan;
        goto choose;

    jumped:
        candidate = NULL;
        frame->jumps++;
        frame->is_brief = false;
        if (is_canceled(frame)) LEAVE(EVENT_PAUSED, NULL);
        if (frame->holds_python && !--jumps_left) LEAVE(EVENT_LET_GO_OF_PYTHON, NULL);
        if (is_time_to_pause(frame, pause)) LEAVE(EVENT_PAUSED, NULL);

    choose: {
        const int64_t *plan = linked_from(candidate ? candidate + PLAN_NEXT : frame->site + SITE_FIRST_PLAN);
        if (!plan) {
            frame->subject = frame->site[SITE_SUBJECT];
            frame->number = (int64_t)candidate;
            LEAVE(EVENT_NO_PLAN, NULL);
        }
        if (plan[PLAN_SLOTS] > frame->slot_count || plan[PLAN_REGISTERS] > frame->register_count)
            if (!reserve_slots(frame, plan[PLAN_SLOTS]) || !reserve_registers(frame, plan[PLAN_REGISTERS]))
                LEAVE(EVENT_OUT_OF_MEMORY, NULL);
        frame->plan = plan;
        frame->has_overflowed = false;
        at = plan + PLAN_HEADER_WORDS;
    }
    }
}

enum event replay(struct frame *frame) {
    if (frame->holds_python && !frame->is_brief) return interpret(frame, NULL);
    const unsigned float_mode = enter_float_mode(frame->pool);
    struct thread_pool *pool = pool_enter(frame->pool);
    const enum event event = interpret(frame, pool);
    pool_leave(pool);
    leave_float_mode(float_mode);
    return event;
}
