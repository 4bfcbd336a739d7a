/* An audit library for the dynamic loader (see rtld-audit(7)), which `pyort exec` names in LD_AUDIT. It answers every
 * request for ONNX Runtime with the libonnxruntime.so beside it. LD_PRELOAD would miss a library opened by path. */
#include <fcntl.h>
#include <fnmatch.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "own_path.h"

#define PYORT_EXPORT __attribute__((visibility("default")))

static char library[PATH_MAX + sizeof "libonnxruntime.so"];
static struct stat library_file;
static uintptr_t* loaded; /* the loader's cookie for the library, while the process has it */

static bool is_named(const char* path, const char* pattern) {
    const char* slash = strrchr(path, '/');
    return fnmatch(pattern, slash ? slash + 1 : path, 0) == 0;
}

#define HEX "[0-9a-f]"

static bool is_onnx_runtime(const char* path) {
    /* auditwheel adds a hash to the name of a library that a wheel bundles. */
    return is_named(path, "libonnxruntime.so") || is_named(path, "libonnxruntime.so.[0-9]*") ||
           is_named(path, "libonnxruntime-" HEX HEX HEX HEX HEX HEX HEX HEX ".so*");
}

/* As in pyort/base/exec_report.py. */
static void report(const char* event) {
    const char* path = getenv("PYORT_EXEC_REPORT");
    int file = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (file < 0) return;
    dprintf(file, "%s\n", event);
    close(file);
}

PYORT_EXPORT unsigned la_version(unsigned version) {
    const char* slash = strrchr(own_path, '/');
    snprintf(library, sizeof library, "%.*slibonnxruntime.so", slash ? (int)(slash + 1 - own_path) : 0, own_path);
    if (stat(library, &library_file) != 0) return 0;
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

PYORT_EXPORT char* la_objsearch(const char* name, uintptr_t* cookie, unsigned stage) {
    (void)cookie;
    if (!is_onnx_runtime(name)) return (char*)name;
    /* The loader must know a loaded library by the name that was asked for, or its check of symbol versions aborts.
     * It learns a further name only if the answer comes later, while it searches the folders. */
    if (loaded && stage == LA_SER_ORIG && !strchr(name, '/')) return (char*)name;
    return library;
}

PYORT_EXPORT unsigned la_objopen(struct link_map* object, Lmid_t space, uintptr_t* cookie) {
    (void)space;
    struct stat file;
    if (is_named(object->l_name, "onnxruntime_pybind11_state.*so")) {
        report("bypassed");
    } else if (stat(object->l_name, &file) == 0 && file.st_dev == library_file.st_dev &&
               file.st_ino == library_file.st_ino) {
        loaded = cookie;
        report("loaded");
    }
    return 0;
}

PYORT_EXPORT unsigned la_objclose(uintptr_t* cookie) {
    if (cookie == loaded) loaded = NULL;
    return 0;
}
