/* The real path of the library that includes this file. */
#pragma once

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

static char own_path[PATH_MAX];

/* At load, because the loader may know only a relative path, and the host may change folder. */
__attribute__((constructor(101))) static void remember_own_path(void) {
    Dl_info info;
    if (!dladdr(own_path, &info) || !realpath(info.dli_fname, own_path)) own_path[0] = '\0';
}
