/* The encoded form of a plan. cffi reads this file too, so it has no include guard.
 *
 * Everything is a 64-bit word. A site is a place at which a run chooses a plan, and holds the first of a chain of them.
 * A plan is its constants, a header and its instructions. A plan whose guard fails, or whose arithmetic overflows,
 * gives way to the next one in the chain.
 *
 * In the operands below, `d` is a register, and `a`, `b` and `c` are values: a register, or if negative, the constant
 * at that offset from the header. An `element` is a type's number in ONNX. A `subject` is handed to Python as it is. */

enum { SITE_FIRST_PLAN, SITE_SUBJECT, SITE_WORDS };
enum { PLAN_NEXT, PLAN_SLOTS, PLAN_REGISTERS, PLAN_SUBJECT, PLAN_HEADER_WORDS };
enum { MAX_RANK = 12, ALIGNMENT = 64 };

enum opcode {
    DO_MULTIPLY_ADD,   /* d a b c: a * b + c */
    DO_FLOOR_DIVIDE,   /* d a b */
    DO_MINIMUM,        /* d a b */
    DO_MAXIMUM,        /* d a b */
    DO_ADD_ALIGNED,    /* d a b: a + b, rounded up to the alignment of kernels */
    DO_OVERFLOW,       /* stands for a constant that no word holds */
    DO_GUARD_EQUAL,    /* a b */
    DO_GUARD_UNEQUAL,  /* a b */
    DO_GUARD_AT_LEAST, /* a b: a >= b */
    DO_MATCH,          /* d slot element rank: guards a slot's type and rank, and puts its sizes in d, d + 1, ... */
    DO_ADDRESS,        /* d slot: the address of the slot's elements */
    DO_LOAD,           /* d a b element: the truth value or the signed integer at the address a + b */
    DO_STORE,          /* a b element c: writes c at the address a + b */
    DO_WORKSPACE,      /* d a: the address of a workspace of at least a bytes */
    DO_ALLOCATE,       /* slot purpose subject a element rank sizes...: a new tensor of a bytes */
    DO_ALIAS,          /* slot source element rank sizes...: the source slot's elements in another shape */
    DO_CONSTANT,       /* slot address element rank sizes... */
    DO_SHARE,          /* slot source: whatever the source holds */
    DO_RELEASE,        /* slot */
    DO_APPEND,         /* slot source site: stacks a tensor along a new first axis, or jumps if it doesn't fit there */
    DO_CALL,           /* d a kernel subject words patches ...: see below */
    DO_REPORT,         /* leaves a profiled run, so that Python can collect the times of the calls */
    DO_HOST,           /* subject: leaves the replay for an operator in Python */
    DO_JUMP,           /* site */
    DO_JUMP_IF,        /* a site */
    DO_FINISH
};

/* DO_CALL runs a kernel unless a is 0. It is followed by the words of the kernel's arguments, and then by patches
 * (word, b, c), which set that word to b + c. In a profiled run, d gets its nanoseconds, or -1 if it was skipped. */

/* What a new tensor is for. Python decides on the memory of the last kind, and may do so for an output. */
enum purpose { FOR_LATER_STEPS, FOR_OUTPUT, FOR_OTHER_MEMORY };

enum run_flag { RUN_IS_PROFILED = 1, RUN_HAS_DESTINATIONS = 2 };

/* Why a replay returns. The frame's `subject` and `number` say more. */
enum event {
    EVENT_FINISHED,
    EVENT_NO_PLAN,         /* No plan of the site fits. The number is the address of the last that was tried, or 0. */
    EVENT_HOST,            /* The subject is the instruction. */
    EVENT_ALLOCATE,        /* Python puts a new tensor into the slot of the instruction that is the subject. */
    EVENT_NEEDS_WORKSPACE, /* The number counts bytes. */
    EVENT_NEEDS_HEAP,      /* The number counts bytes. */
    EVENT_NEEDS_DENSE,     /* The number is a slot whose array is strided or unaligned. */
    EVENT_REFUSED,         /* A kernel has refused its data. The subject is the instruction. */
    EVENT_REPORT,
    EVENT_PAUSED,          /* The run is canceled, or has gone on for so long that Python should handle signals. */
    EVENT_OUT_OF_MEMORY,
    EVENT_LET_GO_OF_PYTHON /* Real work begins, which needs no GIL. */
};

/* Makes a plan or a link visible to runs in other threads, after all that was written before it. */
void publish(int64_t *cell, int64_t address);
