#include "python.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

/* These two structs have kept their layout since 3.8. */
typedef struct {
    int kind; /* 0 is success */
    const char* function;
    const char* message;
    int exit_code;
} PyStatus;

typedef struct {
    int config_init, parse_argv, isolated, use_environment, configure_locale, coerce_c_locale, coerce_c_locale_warn;
    int utf8_mode;
    int rest[32];
} PyPreConfig;

/* PyConfig changes with every version, so only Python itself reads and writes it. */
typedef struct {
    max_align_t room[256];
} PyConfig;

static void* either(void* library, const char* name, const char* older_name) {
    void* symbol = dlsym(library, name);
    return symbol ? symbol : dlsym(library, older_name);
}

const Python* python_functions(void* library) {
    Python found = {.library = library};
#define FIND(RESULT, NAME, ...) \
    if (!(found.NAME = dlsym(library, #NAME))) return NULL;
    PYTHON_FUNCTIONS(FIND)
#undef FIND
    found.is_finalizing = either(library, "Py_IsFinalizing", "_Py_IsFinalizing");
    found.current_thread_state = either(library, "PyThreadState_GetUnchecked", "_PyThreadState_UncheckedGet");
    Python* python = found.is_finalizing && found.current_thread_state ? malloc(sizeof found) : NULL;
    if (python) *python = found;
    return python;
}

bool python_holds_gil(const Python* python) {
    /* Before 3.12 the current state is that of whichever thread has the GIL. */
    void* current = python->current_thread_state();
    return current != NULL && current == python->PyGILState_GetThisThreadState();
}

/* The start of CPython 3.11's PyThreadState, whose layout is final. */
typedef struct {
    void* links[3];
    int counters[7];
    char* c_frame; /* on the stack of the thread that runs Python code in this state, or else in the state itself */
    void* others[11];
    unsigned long creator;
} ThreadState311;

/* CPython 3.11 doesn't record which thread has the GIL, and any thread may borrow a subinterpreter's state. */
static bool is_run_by_this_thread(const ThreadState311* state) {
    char *frame = state->c_frame, *stack;
    if ((size_t)(frame - (const char*)state) < 512) return state->creator == (unsigned long)pthread_self();
    size_t size;
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return false;
    pthread_attr_getstack(&attributes, (void**)&stack, &size);
    pthread_attr_destroy(&attributes);
    return (size_t)(frame - stack) < size;
}

bool python_is_in_subinterpreter(const Python* python) {
    void* main_interpreter = python->PyInterpreterState_Main();
    if (python->PyInterpreterState_Head() == main_interpreter) return false; /* the newest comes first */
    void* own = python->PyGILState_GetThisThreadState();
    if (own && python->PyThreadState_GetInterpreter(own) != main_interpreter) return true;
    /* Since 3.12, a thread's current state is always its own. */
    void* current = python->current_thread_state();
    return current && current != own && python->PyThreadState_GetInterpreter(current) != main_interpreter &&
           is_run_by_this_thread(current);
}

void python_take_error(const Python* python, const char* context, char error[MESSAGE_SIZE]) {
    void *type, *value, *traceback;
    python->PyErr_Fetch(&type, &value, &traceback);
    python->PyErr_NormalizeException(&type, &value, &traceback);
    PyObject* description = value ? python->PyObject_Repr(value) : NULL;
    const char* text = description ? python->PyUnicode_AsUTF8AndSize(description, NULL) : NULL;
    snprintf(error, MESSAGE_SIZE, "%s: %s", context, text ? text : "unknown error");
    python->Py_DecRef(description);
    python->PyErr_Restore(type, value, traceback);
    python->PyErr_Clear();
}

static bool initialize(void* library, const char* executable, char error[MESSAGE_SIZE]) {
    void (*isolate_preconfig)(PyPreConfig*) = dlsym(library, "PyPreConfig_InitIsolatedConfig");
    PyStatus (*preinitialize)(const PyPreConfig*) = dlsym(library, "Py_PreInitialize");
    wchar_t* (*decode)(const char*, size_t*) = dlsym(library, "Py_DecodeLocale");
    void (*set_program_name)(const wchar_t*) = dlsym(library, "Py_SetProgramName");
    void (*isolate_config)(PyConfig*) = dlsym(library, "PyConfig_InitIsolatedConfig");
    PyStatus (*initialize_from)(const PyConfig*) = dlsym(library, "Py_InitializeFromConfig");
    PyStatus status = {.kind = 1, .message = "its libpython lacks the functions that start an interpreter"};

    if (isolate_preconfig && preinitialize && decode && set_program_name && isolate_config && initialize_from) {
        /* Isolated means no PYTHON* variables, no current folder on the path, no signal handlers and no locale. */
        PyPreConfig preconfig;
        isolate_preconfig(&preconfig);
        preconfig.utf8_mode = 1;
        status = preinitialize(&preconfig);
    }
    if (status.kind == 0) {
        PyConfig config;
        isolate_config(&config);
        set_program_name(decode(executable, NULL)); /* Python finds the environment from it */
        status = initialize_from(&config);
    }
    if (status.kind != 0)
        snprintf(error, MESSAGE_SIZE, "%.900s did not start: %s. Check that it runs by itself, or reinstall it",
                 executable, status.message ? status.message : "it exited");
    return status.kind == 0;
}

/* The first import of _signal takes SIGINT if the host has left it alone, so get that over with and undo it. */
static void keep_interrupt_handler(const Python* python) {
    struct sigaction hosts;
    sigaction(SIGINT, NULL, &hosts);
    python->Py_DecRef(python->PyImport_ImportModule("_signal"));
    python->PyErr_Clear();
    sigaction(SIGINT, &hosts, NULL);
}

/* An isolated interpreter leaves out the user's site-packages, where `pip install --user` puts us. */
static bool add_site_packages(const Python* python, const char* folder) {
    PyObject* sys = python->PyImport_ImportModule("sys");
    PyObject* path = sys ? python->PyObject_CallMethod(sys, "__getattribute__", "s", "path") : NULL;
    PyObject* site = path ? python->PyImport_ImportModule("site") : NULL;
    PyObject* name = site ? python->PyUnicode_DecodeFSDefault(folder) : NULL;
    PyObject* count = name ? python->PyObject_CallMethod(path, "count", "O", name) : NULL;
    bool present = count && python->PyLong_AsVoidPtr(count);
    /* Ahead of the system's packages, as `python` itself would have it. */
    PyObject* inserted = count && !present ? python->PyObject_CallMethod(path, "insert", "iO", 3, name) : NULL;
    PyObject* added = inserted ? python->PyObject_CallMethod(site, "addsitedir", "O", name) : NULL;
    PyObject* references[] = {sys, path, site, name, count, inserted, added};
    for (size_t i = 0; i < sizeof references / sizeof *references; i++) python->Py_DecRef(references[i]);
    return present || added;
}

bool python_start(const Python* python, const char* executable, const char* site_packages, char error[MESSAGE_SIZE]) {
    if (!initialize(python->library, executable, error)) return false;
    keep_interrupt_handler(python);
    if (*site_packages && !add_site_packages(python, site_packages)) {
        python_take_error(python, "its site-packages folder cannot be used", error);
        python->PyEval_SaveThread();
        return false;
    }
    return true;
}
