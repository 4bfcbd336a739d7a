/* Key-value pairs. */
#include "conformance.h"

static OrtKeyValuePairs* new_pairs(void) {
    OrtKeyValuePairs* pairs = NULL;
    api->CreateKeyValuePairs(&pairs);
    CHECK(pairs);
    return pairs;
}

static size_t count_of(const OrtKeyValuePairs* pairs) {
    const char *const *keys, *const *values;
    size_t count = 99;
    api->GetKeyValuePairs(pairs, &keys, &values, &count);
    return count;
}

ABI(pairs_are_added_replaced_and_removed) {
    OrtKeyValuePairs* pairs = new_pairs();
    CHECK(count_of(pairs) == 0 && !api->GetKeyValue(pairs, "key"));
    api->AddKeyValuePair(pairs, "key", "first");
    api->AddKeyValuePair(pairs, "key", "second");
    api->AddKeyValuePair(pairs, "Key", "");
    SAME_TEXT(api->GetKeyValue(pairs, "key"), "second");
    SAME_TEXT(api->GetKeyValue(pairs, "Key"), "");
    api->RemoveKeyValuePair(pairs, "absent");
    CHECK(count_of(pairs) == 2);
    api->RemoveKeyValuePair(pairs, "key");
    CHECK(count_of(pairs) == 1 && !api->GetKeyValue(pairs, "key"));
    api->ReleaseKeyValuePairs(pairs);
}

ABI(texts_are_copied_byte_for_byte) {
    OrtKeyValuePairs* pairs = new_pairs();
    char key[] = "k\xc3\xa9", value[] = "not UTF-8: \xff";
    api->AddKeyValuePair(pairs, key, value);
    key[0] = value[0] = 'x';
    SAME_TEXT(api->GetKeyValue(pairs, "k\xc3\xa9"), "not UTF-8: \xff");
}

ABI(the_list_pairs_each_key_with_its_value) {
    OrtKeyValuePairs* pairs = new_pairs();
    api->AddKeyValuePair(pairs, "b", "B");
    api->AddKeyValuePair(pairs, "c", "C");
    api->AddKeyValuePair(pairs, "a", "A");
    const char *const *keys, *const *values;
    size_t count;
    api->GetKeyValuePairs(pairs, &keys, &values, &count);
    CHECK(count == 3 && keys[0][0] + keys[1][0] + keys[2][0] == 'a' + 'b' + 'c');
    for (size_t i = 0; i < count; i++) CHECK(values[i][0] == keys[i][0] - 'a' + 'A');
}

ABI(a_borrowed_value_outlasts_other_reads) {
    OrtKeyValuePairs* pairs = new_pairs();
    api->AddKeyValuePair(pairs, "a", "first");
    api->AddKeyValuePair(pairs, "b", "second");
    const char* first = api->GetKeyValue(pairs, "a");
    for (int i = 0; i < 100; i++) SAME_TEXT(api->GetKeyValue(pairs, "b"), "second");
    CHECK(api->GetKeyValue(pairs, "a") == first);
    SAME_TEXT(first, "first");
}

ABI(an_empty_key_is_ignored) {
    shared_env();
    OrtKeyValuePairs* pairs = new_pairs();
    api->AddKeyValuePair(pairs, "", "value");
    CHECK(count_of(pairs) == 0);
}
