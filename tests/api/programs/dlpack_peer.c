/* A producer and a consumer of DLPack tensors that know nothing of Python. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct Managed {
    void* data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
    void* context;
    void (*deleter)(struct Managed*);
} Managed;

int deletions;
static float elements[] = {0, 1, 2, 3, 4, 5, 6};
static int64_t shape[] = {2, 3};

static void delete_ours(Managed* managed) {
    deletions++;
    free(managed);
}

/* [[1, 2, 3], [4, 5, 6]], if `lanes` is 1. */
Managed* produce(int lanes) {
    Managed* managed = malloc(sizeof *managed);
    *managed = (Managed){elements, 1, 0, 2, 2, 32, lanes, shape, NULL, sizeof(float), NULL, delete_ours};
    return managed;
}

static void* delete_theirs(void* managed) {
    ((Managed*)managed)->deleter(managed);
    return NULL;
}

/* The sum of a matrix of floats, which is then deleted from a new thread. */
float consume(Managed* managed) {
    float sum = 0;
    if (managed->ndim != 2 || managed->code != 2 || managed->bits != 32 || managed->device_type != 1) return -1;
    for (int64_t i = 0; i < managed->shape[0] * managed->shape[1]; i++)
        sum += ((float*)((char*)managed->data + managed->byte_offset))[i];
    pthread_t thread;
    pthread_create(&thread, NULL, delete_theirs, managed);
    pthread_join(thread, NULL);
    return sum;
}
