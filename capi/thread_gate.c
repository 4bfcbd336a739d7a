#include "thread_gate.h"

#include <pthread.h>
#include <stdbool.h>

static pthread_mutex_t gate;
static void (*greet_thread)(void);

/* Destructors run in the order in which their keys were made, so these two enclose cffi's. */
static pthread_key_t before_cffi, after_cffi;
static bool is_prepared;

/* Only glibc has a static initializer for a recursive mutex. */
__attribute__((constructor(101))) static void make_gate(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&gate, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

void thread_gate_close(void) { pthread_mutex_lock(&gate); }

void thread_gate_open(void) { pthread_mutex_unlock(&gate); }

void thread_gate_reset_in_child(void) { make_gate(); }

static void start_leaving(void* mark) {
    if (!pthread_setspecific(after_cffi, mark)) thread_gate_close();
}

static void finish_leaving(void* mark) {
    (void)mark;
    thread_gate_open();
}

void thread_gate_prepare(void) { is_prepared = !pthread_key_create(&before_cffi, start_leaving); }

void thread_gate_install(void (*greet)(void)) {
    if (is_prepared && !pthread_key_create(&after_cffi, finish_leaving)) greet_thread = greet;
}

void thread_gate_admit(void) {
    if (!greet_thread) return;
    thread_gate_close();
    greet_thread();
    thread_gate_open();
    pthread_setspecific(before_cffi, &gate);
}
