#include "installation.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "own_path.h"

#define VERSION_SIZE 16

/* False if the path would be too long. */
__attribute__((format(printf, 2, 3))) static bool format_path(char path[PATH_MAX], const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return length < PATH_MAX;
}

/* Cuts the last part off a path and returns it. */
static const char* pop(char* path) {
    char* slash = strrchr(path, '/');
    if (!slash) return "";
    *slash = '\0';
    return slash + 1;
}

/* The rest of the first line that starts with `prefix`, among the first few of a file. */
static bool find_line(const char* file, const char* prefix, char rest[PATH_MAX]) {
    FILE* stream = fopen(file, "re");
    if (!stream) return false;
    char line[PATH_MAX];
    bool found = false;
    for (int count = 0; count < 20 && !found && fgets(line, sizeof line, stream); count++) {
        line[strcspn(line, "\r\n")] = '\0';
        found = strncmp(line, prefix, strlen(prefix)) == 0 && format_path(rest, "%s", line + strlen(prefix));
    }
    fclose(stream);
    return found;
}

/* Installers write the interpreter into the `pyort` command: after "#!", or in a line for sh if the path is awkward. */
static bool interpreter_of_command(const char* prefix, char executable[PATH_MAX]) {
    char command[PATH_MAX], line[PATH_MAX];
    if (!format_path(command, "%s/bin/pyort", prefix)) return false;
    if (!find_line(command, "'''exec' ", line) && !find_line(command, "#!", line)) return false;
    bool quoted = line[0] == '"' || line[0] == '\'';
    line[quoted + strcspn(line + quoted, quoted ? (char[]){line[0], '\0'} : " ")] = '\0';
    return format_path(executable, "%s", line + quoted) && access(executable, X_OK) == 0;
}

/* Site-packages is PREFIX/lib/python3.X/site-packages, unless `pip install --target` made it. */
static bool interpreter_of_site(const char* site_packages, char executable[PATH_MAX]) {
    char prefix[PATH_MAX];
    strcpy(prefix, site_packages);
    pop(prefix);
    const char* python = pop(prefix);
    pop(prefix);
    if (interpreter_of_command(site_packages, executable)) return true;
    /* A --user install, or one under /usr/local, may have an unrelated interpreter beside it. A venv has its own. */
    char marker[PATH_MAX];
    bool in_venv = format_path(marker, "%s/pyvenv.cfg", prefix) && access(marker, F_OK) == 0;
    if (!in_venv && interpreter_of_command(prefix, executable)) return true;
    if (strncmp(python, "python3", 7) != 0) return false;
    return (format_path(executable, "%s/bin/%s", prefix, python) && access(executable, X_OK) == 0) ||
           (format_path(executable, "%s/bin/python3", prefix) && access(executable, X_OK) == 0);
}

/* A bundle has the library in lib/, and Python in python/. It has no executable: Python takes the name only to find
 * python._pth beside it, which gives the whole path of modules. */
static bool find_bundle(Installation* installation) {
    char root[PATH_MAX], list[PATH_MAX];
    strcpy(root, own_path);
    pop(root);
    pop(root);
    installation->site_packages[0] = '\0';
    return format_path(list, "%s/python/libraries.txt", root) && access(list, F_OK) == 0 &&
           format_path(installation->executable, "%s/python/python", root) &&
           format_path(installation->bundle, "%s/python", root);
}

/* The loader would not look in the bundle for what Python's modules need, but it takes a library that is loaded
 * already. The list has each library after those that it needs, and ends with the interpreter's. */
static void* load_bundled_libraries(const char* bundle, char error[MESSAGE_SIZE]) {
    char path[PATH_MAX], name[NAME_MAX + 2];
    FILE* list = format_path(path, "%s/libraries.txt", bundle) ? fopen(path, "re") : NULL;
    void* library = NULL;
    while (list && fgets(name, sizeof name, list)) {
        name[strcspn(name, "\r\n")] = '\0';
        int scope = strncmp(name, "libpython", 9) == 0 ? RTLD_GLOBAL : RTLD_LOCAL;
        library = format_path(path, "%s/libraries/%s", bundle, name) ? dlopen(path, RTLD_NOW | scope) : NULL;
        if (!library) break;
    }
    if (!library)
        snprintf(error, MESSAGE_SIZE, "the bundle's %.600s cannot be loaded (%.600s). Copy the whole bundle again, or "
                 "make it on a system no newer than this one", path, dlerror() ?: "it is unreadable or empty");
    if (list) fclose(list);
    return library;
}

bool installation_find(Installation* installation, char error[MESSAGE_SIZE]) {
    installation->bundle[0] = '\0';
    const char* chosen = secure_getenv("PYORT_PYTHON");
    if (chosen && *chosen) {
        installation->site_packages[0] = '\0';
        if (format_path(installation->executable, "%s", chosen) && access(chosen, X_OK) == 0) return true;
        snprintf(error, MESSAGE_SIZE, "PYORT_PYTHON is \"%.900s\", which is not a program. "
                 "Unset it, or give the full path of a Python that has pyort", chosen);
        return false;
    }
    if (find_bundle(installation)) return true;
    char* site_packages = strcpy(installation->site_packages, own_path);
    pop(site_packages);
    if (strcmp(pop(site_packages), "lib") != 0 || strcmp(pop(site_packages), "pyort") != 0) {
        snprintf(error, MESSAGE_SIZE, "%.900s is outside a Python environment, so it looks like a copy. Make it a "
                 "symbolic link to $(pyort config --lib), or set PYORT_PYTHON to a Python that has pyort", own_path);
        return false;
    }
    if (interpreter_of_site(site_packages, installation->executable)) return true;
    snprintf(error, MESSAGE_SIZE, "no interpreter was found for %.900s. "
             "Install pyort again, or set PYORT_PYTHON to a Python that has pyort", site_packages);
    return false;
}

/* Takes "3.12" from text that starts with "3.12", whatever follows. */
static bool read_version(const char* text, char version[VERSION_SIZE]) {
    unsigned minor;
    return sscanf(text, "3.%3u", &minor) == 1 && snprintf(version, VERSION_SIZE, "3.%u", minor) > 0;
}

/* The prefix and version of the Python that an executable is, links to, or is a venv of. */
static bool find_base(const char* executable, char base[PATH_MAX], char version[VERSION_SIZE]) {
    char venv[PATH_MAX], settings[PATH_MAX], line[PATH_MAX], candidate[PATH_MAX];
    if (!realpath(executable, base)) return false;
    strcpy(venv, executable);
    pop(venv);
    pop(venv);
    bool in_venv = format_path(settings, "%s/pyvenv.cfg", venv) && find_line(settings, "home = ", venv);
    bool known = in_venv && (find_line(settings, "version = ", line) || find_line(settings, "version_info = ", line)) &&
                 read_version(line, version);
    /* `venv --copies` leaves no link to follow. */
    if (known && format_path(candidate, "%s/python%s" PYTHON_ABI_FLAGS, venv, version) && realpath(candidate, line))
        strcpy(base, line);
    const char* name = pop(base);
    known = known || (strncmp(name, "python", 6) == 0 && read_version(name + 6, version));
    pop(base);
    return known;
}

void* installation_load_libpython(const Installation* installation, char error[MESSAGE_SIZE]) {
    if (installation->bundle[0]) return load_bundled_libraries(installation->bundle, error);
    char base[PATH_MAX], version[VERSION_SIZE], soname[64], path[PATH_MAX];
    if (!find_base(installation->executable, base, version)) {
        snprintf(error, MESSAGE_SIZE, "cannot tell which version of Python %.900s is. "
                 "Set PYORT_PYTHON to an interpreter whose name gives it, such as python3.12",
                 installation->executable);
        return NULL;
    }
    snprintf(soname, sizeof soname, "libpython%s" PYTHON_ABI_FLAGS ".so.1.0", version);
    /* sysconfig would be wrong on Debian and conda, so look for the file. The loader knows the system's folders. */
    bool beside = (format_path(path, "%s/lib/%s", base, soname) && access(path, R_OK) == 0) ||
                  (format_path(path, "%s/lib64/%s", base, soname) && access(path, R_OK) == 0);
    void* library = dlopen(beside ? path : soname, RTLD_NOW | RTLD_GLOBAL);
    if (!library)
        snprintf(error, MESSAGE_SIZE, "the shared library of %.600s cannot be loaded (%.600s). Install libpython%s "
                 "(Debian, Ubuntu), python%s-libs (Fedora) or libpython (conda), or build Python with --enable-shared",
                 installation->executable, dlerror(), version, version);
    return library;
}
