/* Measures a limit of the machine: `peak KIND THREADS` prints a rate a second, and for int8 the instructions.
 *
 * The kinds float32, float64 and int8 count operations, two for each multiply-add, in the best instructions that the
 * compiler's flags allow. The kind memory counts bytes read from a buffer of MEMORY_BYTES.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

/* The instructions are spelled out, since a compiler would hoist the products or split them from their sums. %0 is the
 * sum, %1 a spare register, and %2 a factor. INT8_PRODUCTS is the number of multiply-adds in one INT8 sequence. */
#if defined(__x86_64__)
#define REGISTER "x"
#define SUMS 12
#if defined(__AVX512BW__)
#define BYTES 64
#elif defined(__AVX2__)
#define BYTES 32
#else
#define BYTES 16
#endif
#if defined(__FMA__)
#define FLOAT32 "vfmadd231ps %2, %2, %0"
#define FLOAT64 "vfmadd231pd %2, %2, %0"
#else
#define FLOAT32 "movaps %2, %1; mulps %2, %1; addps %1, %0"
#define FLOAT64 "movapd %2, %1; mulpd %2, %1; addpd %1, %0"
#endif
#if defined(__AVX512VNNI__)
#define INT8 "vpdpbusd %2, %2, %0"
#define INT8_NAME "AVX-512 VNNI"
#define INT8_PRODUCTS BYTES
#elif defined(__AVXVNNI__) && BYTES == 32
#define INT8 "%{vex%} vpdpbusd %2, %2, %0"
#define INT8_NAME "AVX-VNNI"
#define INT8_PRODUCTS BYTES
#elif defined(__AVX2__)
#define INT8 "vpmaddubsw %2, %2, %1; vpmaddwd %2, %1, %1; vpaddd %1, %0, %0"
#define INT8_NAME "vpmaddubsw"
#define INT8_PRODUCTS BYTES
#else
#define INT8 "movdqa %2, %1; pmaddwd %2, %1; paddd %1, %0"
#define INT8_NAME "SSE2"
#define INT8_PRODUCTS 8
#endif
#elif defined(__aarch64__)
#define REGISTER "w"
#define SUMS 24
#define BYTES 16
#define FLOAT32 "fmla %0.4s, %2.4s, %2.4s"
#define FLOAT64 "fmla %0.2d, %2.2d, %2.2d"
#if defined(__ARM_FEATURE_MATMUL_INT8)
#define INT8 "smmla %0.4s, %2.16b, %2.16b"
#define INT8_NAME "i8mm"
#define INT8_PRODUCTS 32
#elif defined(__ARM_FEATURE_DOTPROD)
#define INT8 "sdot %0.4s, %2.16b, %2.16b"
#define INT8_NAME "dotprod"
#define INT8_PRODUCTS 16
#else
#define INT8 "smlal %0.4s, %2.4h, %2.4h"
#define INT8_NAME "NEON"
#define INT8_PRODUCTS 4
#endif
#else
#error "The peaks can be measured only on x86-64 and aarch64."
#endif

typedef uint32_t vec __attribute__((vector_size(BYTES)));
enum { STEPS = 2000000, TRIES = 40, MOST_THREADS = 64, HUGE_PAGE = 1 << 21 };

/* A thread's part of one try. It returns the number of operations or bytes. */
typedef double Work(int thread, int attempt);

static int threads;
static Work *work;
static vec *memory;
static pthread_barrier_t barrier;
static double best_rate;

/* The factor's bits are an ordinary number in both float32 and float64, so no sum is ever subnormal. */
#define MULTIPLY_ADDS(name, instructions, products)                                                          \
    static double name(int thread, int attempt) {                                                            \
        vec sums[SUMS] = {0}, spare, factor = (vec){0} + 0x3f9e3779;                                         \
        for (int step = 0; step < STEPS; step++)                                                             \
            _Pragma("GCC unroll 24") for (int i = 0; i < SUMS; i++)                                          \
                __asm__ volatile(instructions : "+" REGISTER(sums[i]), "=&" REGISTER(spare) : REGISTER(factor)); \
        return 2.0 * SUMS * STEPS * (products);                                                              \
    }

MULTIPLY_ADDS(multiply_float32, FLOAT32, BYTES / 4)
MULTIPLY_ADDS(multiply_float64, FLOAT64, BYTES / 8)
MULTIPLY_ADDS(multiply_int8, INT8, INT8_PRODUCTS)

/* Prefetchers differ in how many streams they need, so the tries read 1, 2, 4 and 8 at once. */
static double read_memory(int thread, int attempt) {
    size_t streams = 1 << attempt % 4, share = MEMORY_BYTES / sizeof(vec) / threads;
    size_t length = share / streams - 1024 / sizeof(vec); /* This keeps the streams in different sets of a cache. */
    const vec *start = memory + thread * share;
    vec seen = {0};
    for (size_t at = 0; at + 4 <= length; at += 4)
        for (const vec *line = start + at; line < start + streams * length; line += length)
            seen ^= (line[0] ^ line[1]) ^ (line[2] ^ line[3]);
    __asm__ volatile("" : : REGISTER(seen));
    return (double)(streams * length * sizeof(vec));
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* The threads work at once, since two of them may share a core's units, and all share the memory. */
static void *try_repeatedly(void *argument) {
    int thread = (int)(intptr_t)argument;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        double started = now();
        pthread_barrier_wait(&barrier);
        double amount = work(thread, attempt) * threads;
        pthread_barrier_wait(&barrier);
        double rate = amount / (now() - started);
        if (thread == 0 && rate > best_rate) best_rate = rate;
    }
    return NULL;
}

int main(int count, char **arguments) {
    const char *kind = count == 3 ? arguments[1] : "";
    work = !strcmp(kind, "float32")   ? multiply_float32
           : !strcmp(kind, "float64") ? multiply_float64
           : !strcmp(kind, "int8")    ? multiply_int8
           : !strcmp(kind, "memory")  ? read_memory
                                      : NULL;
    if (!work || (threads = atoi(arguments[2])) < 1 || threads > MOST_THREADS) {
        fprintf(stderr, "usage: peak float32|float64|int8|memory THREADS\n");
        return 2;
    }
    if (work == read_memory) {
        if (!(memory = aligned_alloc(HUGE_PAGE, MEMORY_BYTES))) return 1;
        madvise(memory, MEMORY_BYTES, MADV_HUGEPAGE);
        memset(memory, 1, MEMORY_BYTES); /* Pages that were never written would all be one page of zeros. */
    }
    pthread_barrier_init(&barrier, NULL, threads);
    pthread_t others[MOST_THREADS];
    for (intptr_t thread = 1; thread < threads; thread++)
        if (pthread_create(&others[thread], NULL, try_repeatedly, (void *)thread)) return 1;
    try_repeatedly(0);
    for (int thread = 1; thread < threads; thread++) pthread_join(others[thread], NULL);
    printf("%f %s\n", best_rate, work == multiply_int8 ? INT8_NAME : "");
    return 0;
}
