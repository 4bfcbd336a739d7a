/* The path at which the library that includes this file is installed. */
#pragma once

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char own_path[PATH_MAX];

/* Resolves the links among a path's folders, but not a link that the path itself names. */
static bool resolve_folders(char* path, char resolved[PATH_MAX]) {
    char* slash = strrchr(path, '/');
    if (slash) *slash = '\0';
    if (!realpath(!slash ? "." : slash == path ? "/" : path, resolved)) return false;
    const size_t length = strlen(resolved);
    return (size_t)snprintf(resolved + length, PATH_MAX - length, "/%s", slash ? slash + 1 : path) < PATH_MAX - length;
}

/* Tells whether the path lies in the folder lib/ of the package, and not in a user's folder of the same name. */
static bool is_in_package(const char* path) {
    char sibling[PATH_MAX + sizeof "/pyort/abi"];
    for (const char* rest = path; (rest = strstr(rest, "/pyort/lib/")); rest++) {
        snprintf(sibling, sizeof sibling, "%.*s/pyort/abi", (int)(rest - path), path);
        if (access(sibling, F_OK) == 0) return true;
    }
    return false;
}

/* Follows links as far as the package. A further one is an installer's, and leads out of the environment into a
 * cache. */
static bool follow_links(const char* start, char found[PATH_MAX]) {
    enum { MOST_LINKS = 40 };
    char path[2 * PATH_MAX], target[PATH_MAX];
    snprintf(path, sizeof path, "%s", start);
    for (int count = 0; count <= MOST_LINKS && resolve_folders(path, found); count++) {
        const ssize_t length = readlink(found, target, sizeof target);
        if (length < 0 || is_in_package(found)) return true;
        const int folder_length = target[0] == '/' ? 0 : (int)(strrchr(found, '/') + 1 - found);
        snprintf(path, sizeof path, "%.*s%.*s", folder_length, found, (int)length, target);
    }
    return false;
}

/* At load, because the loader may know only a relative path, and the host may change folder. */
__attribute__((constructor(101))) static void remember_own_path(void) {
    Dl_info info;
    if (!dladdr(own_path, &info) || !follow_links(info.dli_fname, own_path)) own_path[0] = '\0';
}
