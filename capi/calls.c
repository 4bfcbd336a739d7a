/* The life of the runtime: started by the first call that needs it, carried across fork, and ended only by a host. */
#include "calls.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "installation.h"
#include "thread_gate.h"
#include "turns.h"

#define START_WAIT_SECONDS 10

static _Atomic(const Python*) running; /* published once pyort.abi.bridge is attached */
static _Atomic(PyObject*) bridge;
static _Atomic(void*) callbacks[SLOT_COUNT];
static atomic_bool ended; /* the host finalised its interpreter */

/* Why this thread's last call had no callback. NULL if Python has ended. */
static _Thread_local char* failure;

/* Starting an interpreter of our own is tried once, under this lock. */
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool starting_own;
static char start_failure[MESSAGE_SIZE];
static _Thread_local bool in_start;

static void fail(const char* cause) {
    free(failure);
    failure = cause ? strdup(cause) : NULL;
}

/* pyort lives in the main interpreter, and waiting for that from within another would never end. */
static bool refuses_subinterpreter(const Python* python) {
    if (!python_is_in_subinterpreter(python)) return false;
    fail("this call comes from a Python subinterpreter, which numpy does not support, so make it from the main one");
    return true;
}

static void note_end(void) { ended = true; }

static void install_thread_gate(const Python* python, PyObject* module) {
    PyObject* greeter = python->PyObject_CallMethod(module, "greeter", NULL);
    if (greeter) thread_gate_install((void (*)(void))(uintptr_t)python->PyLong_AsVoidPtr(greeter));
    else python->PyErr_Clear();
    python->Py_DecRef(greeter);
}

/* Imports the Python side and introduces this library to it. Needs the GIL, and may be repeated. */
static bool attach(const Python* python, bool own_interpreter, char error[MESSAGE_SIZE]) {
    if (own_interpreter) thread_gate_prepare();
    PyObject* module = python->PyImport_ImportModule("pyort.abi.bridge");
    PyObject* first = module ? python->PyObject_CallMethod(module, "attach", "kkki", (unsigned long)&pyort_OrtApiBase,
                                                           (unsigned long)&pyort_OrtAllocator,
                                                           (unsigned long)turn_give_up, own_interpreter)
                             : NULL;
    if (!first) {
        python_take_error(python,
                          own_interpreter ? "importing it failed, so install pyort and its dependencies again"
                                          : "this process already runs a Python that cannot import it, so install "
                                            "pyort in that Python's environment",
                          error);
        python->Py_DecRef(module);
        return false;
    }
    const OrtApiBase* first_base = python->PyLong_AsVoidPtr(first);
    python->Py_DecRef(first);
    if (first_base != &pyort_OrtApiBase) pyort_share_statuses_with(first_base->GetApi(ORT_API_VERSION));
    if (own_interpreter) install_thread_gate(python, module);
    /* Py_IsInitialized alone would be fooled by a host that starts a second interpreter after the first. */
    if (!atomic_exchange(&bridge, module) && !own_interpreter) python->Py_AtExit(note_end);
    running = python;
    return true;
}

/* --- Fork ---
 * Python is not told of a fork by a C host. Unless the forking thread takes the GIL first, the child inherits it from
 * a thread that no longer exists. */

static _Thread_local struct {
    bool holds_start_lock;
    const Python* prepared; /* set if we took the GIL for this fork */
    int gil_state;
} forking;

static void before_fork(void) {
    forking.holds_start_lock = false;
    forking.prepared = NULL;
    const Python* python = running;
    if (in_start || !starting_own) return;
    if (!python) {
        /* With a limit: before glibc 2.36, a start that registers fork handlers is itself waiting for this fork. */
        struct timespec deadline = {.tv_sec = time(NULL) + START_WAIT_SECONDS};
        forking.holds_start_lock = pthread_mutex_timedlock(&start_lock, &deadline) == 0;
        python = running;
    }
    if (!python || !python->Py_IsInitialized() || python_holds_gil(python)) return; /* Python itself is forking */
    thread_gate_close();
    forking.gil_state = python->PyGILState_Ensure();
    python->PyOS_BeforeFork();
    forking.prepared = python;
}

static void after_fork_in_parent(void) {
    if (forking.prepared) {
        forking.prepared->PyOS_AfterFork_Parent();
        forking.prepared->PyGILState_Release(forking.gil_state);
        thread_gate_open();
    }
    if (forking.holds_start_lock) pthread_mutex_unlock(&start_lock);
}

static void after_fork_in_child(void) {
    if (in_start) return;
    start_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    thread_gate_reset_in_child();
    turn_reset_in_child();
    if (forking.prepared) {
        forking.prepared->PyOS_AfterFork_Child();
        /* Python cannot go on once its only thread state is deleted, which a full release might do. */
        forking.prepared->PyEval_SaveThread();
    } else if (starting_own && !running && !*start_failure) {
        strcpy(start_failure, "the process forked while another thread was starting Python, so fork later");
    }
}

/* --- Start --- */

static void start_own(const Python* loaded, char error[MESSAGE_SIZE]) {
    static Installation installation; /* too large for some hosts' stacks */
    if (!installation_find(&installation, error)) return;
    const Python* python = loaded;
    if (!python) {
        void* library = installation_load_libpython(&installation, error);
        if (!library) return;
        python = python_functions(library);
    }
    if (!python) {
        strcpy(error, "its libpython lacks functions that pyort needs, so use CPython 3.11 or later");
    } else if (python->Py_IsInitialized()) { /* the host had loaded it privately */
        int gil_state = python->PyGILState_Ensure();
        attach(python, false, error);
        python->PyGILState_Release(gil_state);
    } else if (python_start(python, installation.executable, installation.site_packages, error)) {
        attach(python, true, error);
        python->PyEval_SaveThread();
    }
}

static void start(void) {
    const Python* host = python_functions(RTLD_DEFAULT);
    bool host_runs = host && host->Py_IsInitialized();
    if (host_runs && !starting_own && refuses_subinterpreter(host)) {
        /* A later call from the main interpreter still starts it. */
    } else if (host && !starting_own && (host_runs || host->is_finalizing())) {
        /* No lock of ours here: its holder could be waiting for the GIL, which this thread may have. */
        char error[MESSAGE_SIZE] = "";
        if (host_runs) {
            int gil_state = host->PyGILState_Ensure();
            attach(host, false, error);
            host->PyGILState_Release(gil_state);
        }
        fail(*error ? error : NULL);
    } else {
        starting_own = true;
        pthread_mutex_lock(&start_lock);
        in_start = true;
        if (!running && !*start_failure) start_own(host, start_failure);
        in_start = false;
        pthread_mutex_unlock(&start_lock);
        fail(*start_failure ? start_failure : NULL);
    }
    if (!running) free((void*)host);
}

/* After the statuses' handlers, so that a fork takes the GIL before their lock. */
__attribute__((constructor(103))) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* --- Calls --- */

static void* bind(const Python* python, Slot slot) {
    int gil_state = python->PyGILState_Ensure();
    PyObject* address = python->PyObject_CallMethod(bridge, "bind", "s", pyort_slot_names[slot]);
    void* callback = address ? python->PyLong_AsVoidPtr(address) : NULL;
    if (!callback) {
        char error[MESSAGE_SIZE];
        python_take_error(python, pyort_slot_names[slot], error);
        fail(error);
    }
    python->Py_DecRef(address);
    python->PyGILState_Release(gil_state);
    return callbacks[slot] = callback;
}

Call pyort_enter(Slot slot) {
    Call call = {0};
    if (!running) start();
    const Python* python = running;
    if (!python) return call;
    if (ended || !python->Py_IsInitialized()) {
        fail(NULL);
        return call;
    }
    if (refuses_subinterpreter(python)) return call;
    bool has_state = python->PyGILState_GetThisThreadState();
    if (!has_state) thread_gate_admit();
    /* An extension module may release our objects on its way out with an error. */
    if (python_holds_gil(python)) python->PyErr_Fetch(&call.raised[0], &call.raised[1], &call.raised[2]);
    else if (PYTHON_HAS_GIL && has_state) call.has_turn = turn_begin_call(python, &call.gil_state);
    call.callback = callbacks[slot] ? callbacks[slot] : bind(python, slot);
    return call;
}

void pyort_leave(Call* call) {
    if (call->has_turn) turn_end_call(running, call->gil_state);
    if (call->raised[0]) running->PyErr_Restore(call->raised[0], call->raised[1], call->raised[2]);
}

OrtStatus* pyort_unavailable_status(bool only_cleans_up) {
    if (!failure && only_cleans_up) return NULL;
    if (!failure) return OrtApi_CreateStatus(ORT_FAIL, "pyort cannot run: this process's Python has ended");
    char message[MESSAGE_SIZE + 32];
    snprintf(message, sizeof message, "pyort cannot start: %s", failure);
    fail(NULL);
    return OrtApi_CreateStatus(ORT_FAIL, message);
}

void pyort_report_unavailable(void) {
    if (failure) fprintf(stderr, "pyort cannot start: %s\n", failure);
    fail(NULL);
}
