/* Adds to the file of pyort/abi/ledger.py, if there is one. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "calls.h"

static void note(const char* event, const void* handle, const char* rest) {
    const char* path = secure_getenv("PYORT_EXEC_LEDGER");
    int file = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (file < 0) return;
    dprintf(file, "[%d, \"%s\", %ju%s]\n", (int)getpid(), event, (uintmax_t)(uintptr_t)handle, rest);
    close(file);
}

void pyort_note_late_release(const void* handle) { note("ended", handle, ""); }

void pyort_note_leaked_status(const void* handle) { note("created", handle, ", \"OrtStatus\", []"); }
