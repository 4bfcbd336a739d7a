#include <new>
#include <string>

extern "C" {
#include "string_arrays.h"
}

void* strings_new(size_t count) { return new (std::nothrow) std::string[count]; }

void strings_delete(void* strings) { delete[] static_cast<std::string*>(strings); }

string_bytes strings_get(void* strings, size_t index) {
    std::string& text = static_cast<std::string*>(strings)[index];
    return {&text[0], text.size()};
}

bool strings_set(void* strings, size_t index, const char* data, size_t size) try {
    static_cast<std::string*>(strings)[index].assign(data, size);
    return true;
} catch (const std::exception&) {
    return false;
}
