/* Stands in for libcuda.so.1, with two devices. A device address can't be read: it is a real one with a high bit set.
 * Every call checks its context and its addresses, as the driver does. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_CONTEXT = 201 };
#define ON_DEVICE ((uintptr_t)1 << 60)
#define CAPACITY (64 << 20)

static __thread int pushed;
int live_device_blocks, live_pinned_blocks;

int cuInit(unsigned flags) { return flags || getenv("DOUBLE_HAS_NO_DEVICE") ? NO_DEVICE : 0; }

int cuGetErrorString(int error, const char** text) {
    *text = error == NO_DEVICE        ? "no CUDA-capable device is detected"
            : error == INVALID_DEVICE ? "invalid device"
                                      : NULL;
    return !*text;
}

int cuDeviceGet(int* device, int ordinal) {
    *device = ordinal;
    return ordinal == 0 || ordinal == 1 ? 0 : INVALID_DEVICE;
}

int cuDevicePrimaryCtxRetain(uintptr_t* context, int device) {
    *context = 0x100 + device;
    return 0;
}

int cuCtxPushCurrent_v2(uintptr_t context) { return context >> 8 != 1 || pushed++ ? INVALID_CONTEXT : 0; }

int cuCtxPopCurrent_v2(uintptr_t* context) {
    *context = 0x100;
    return pushed-- ? 0 : INVALID_CONTEXT;
}

int cuCtxSynchronize(void) { return pushed ? 0 : INVALID_CONTEXT; }

static int take(uintptr_t* address, size_t size, uintptr_t mark, int* live) {
    if (!pushed) return INVALID_CONTEXT;
    if (size > CAPACITY) return OUT_OF_MEMORY;
    *address = (uintptr_t)aligned_alloc(256, (size / 256 + 1) * 256) | mark;
    ++*live;
    return 0;
}

static int give_back(uintptr_t address, uintptr_t mark, int* live) {
    if (!pushed) return INVALID_CONTEXT;
    if ((address & ON_DEVICE) != mark) return INVALID_VALUE;
    free((void*)(address ^ mark));
    --*live;
    return 0;
}

static int copy(uintptr_t to, uintptr_t to_mark, uintptr_t from, uintptr_t from_mark, size_t size) {
    if (!pushed) return INVALID_CONTEXT;
    if ((to & ON_DEVICE) != to_mark || (from & ON_DEVICE) != from_mark) return INVALID_VALUE;
    memcpy((void*)(to ^ to_mark), (void*)(from ^ from_mark), size);
    return 0;
}

int cuMemAlloc_v2(uintptr_t* address, size_t size) { return take(address, size, ON_DEVICE, &live_device_blocks); }
int cuMemFree_v2(uintptr_t address) { return give_back(address, ON_DEVICE, &live_device_blocks); }
int cuMemFreeHost(uintptr_t address) { return give_back(address, 0, &live_pinned_blocks); }
int cuMemcpyHtoD_v2(uintptr_t to, uintptr_t from, size_t size) { return copy(to, ON_DEVICE, from, 0, size); }
int cuMemcpyDtoH_v2(uintptr_t to, uintptr_t from, size_t size) { return copy(to, 0, from, ON_DEVICE, size); }
int cuMemcpyDtoD_v2(uintptr_t to, uintptr_t from, size_t size) { return copy(to, ON_DEVICE, from, ON_DEVICE, size); }

int cuMemHostAlloc(uintptr_t* address, size_t size, unsigned flags) {
    return flags > 7 ? INVALID_VALUE : take(address, size, 0, &live_pinned_blocks);
}
