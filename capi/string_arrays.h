/* Arrays of C++'s std::string, which is what GetTensorMutableData gives for strings. cffi reads this file too. */

/* `count` empty strings, or NULL if there is no memory. */
void* strings_new(size_t count);
void strings_delete(void* strings);

/* The bytes of one string. They stay in place until its size changes. */
struct string_bytes {
    char* data;
    size_t size;
};
struct string_bytes strings_get(void* strings, size_t index);

/* False if there is no memory. */
bool strings_set(void* strings, size_t index, const char* data, size_t size);
