/* CPython, found at run time. One build of the shim serves every version, so it includes none of Python's headers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <wchar.h>

#define MESSAGE_SIZE 2048

/* A free-threaded Python has a wheel of its own, whose build gives "t" for PYTHON_ABI_FLAGS. */
#define PYTHON_HAS_GIL (!*PYTHON_ABI_FLAGS)

typedef struct PyObject PyObject;

/* The functions that the shim calls on a running interpreter. */
#define PYTHON_FUNCTIONS(X)                                                     \
    X(int, Py_IsInitialized, void)                                              \
    X(int, Py_AtExit, void (*)(void))                                           \
    X(void, Py_DecRef, PyObject*)                                               \
    X(int, PyGILState_Ensure, void)                                             \
    X(void, PyGILState_Release, int)                                            \
    X(void*, PyGILState_GetThisThreadState, void)                               \
    X(void*, PyInterpreterState_Head, void)                                     \
    X(void*, PyInterpreterState_Main, void)                                     \
    X(void*, PyThreadState_GetInterpreter, void*)                               \
    X(void*, PyEval_SaveThread, void)                                           \
    X(PyObject*, PyImport_ImportModule, const char*)                            \
    X(PyObject*, PyObject_CallMethod, PyObject*, const char*, const char*, ...) \
    X(PyObject*, PyObject_Repr, PyObject*)                                      \
    X(PyObject*, PyUnicode_DecodeFSDefault, const char*)                        \
    X(const char*, PyUnicode_AsUTF8AndSize, PyObject*, void*)                   \
    X(void*, PyLong_AsVoidPtr, PyObject*)                                       \
    X(void, PyErr_Clear, void)                                                  \
    X(void, PyErr_Fetch, void**, void**, void**)                                \
    X(void, PyErr_NormalizeException, void**, void**, void**)                   \
    X(void, PyErr_Restore, void*, void*, void*)                                 \
    X(void, PyOS_BeforeFork, void)                                              \
    X(void, PyOS_AfterFork_Parent, void)                                        \
    X(void, PyOS_AfterFork_Child, void)

typedef struct {
    void* library;
#define DECLARE(RESULT, NAME, ...) RESULT (*NAME)(__VA_ARGS__);
    PYTHON_FUNCTIONS(DECLARE)
#undef DECLARE
    /* Both were renamed in 3.13. */
    int (*is_finalizing)(void);
    void* (*current_thread_state)(void);
} Python;

/* The functions of a loaded libpython, or of the process for RTLD_DEFAULT. NULL if any is missing. */
const Python* python_functions(void* library);

bool python_holds_gil(const Python* python);

/* Whether this thread is in a call from a subinterpreter, out of which it can't reach the main one. */
bool python_is_in_subinterpreter(const Python* python);

/* Starts the interpreter, isolated from the host, and returns with the GIL held. */
bool python_start(const Python* python, const char* executable, const char* site_packages, char error[MESSAGE_SIZE]);

/* Clears the pending exception and describes it after `context`. */
void python_take_error(const Python* python, const char* context, char error[MESSAGE_SIZE]);
