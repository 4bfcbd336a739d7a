/* For the families that use the plugin in ../plugin. */
#pragma once

#include <dlfcn.h>

#include "conformance.h"

/* How often the plugin has noted this. */
static inline int noted(const char* line) {
    return ((int (*)(const char*))dlsym(dlopen(plugin_path(), RTLD_NOW), "times_noted"))(line);
}

static inline const OrtEpDevice* find_device(const char* name) {
    const OrtEpDevice* const* devices;
    for (size_t i = 0, count = GET(size_t, api->GetEpDevices, shared_env(), &devices); i < count; i++)
        if (!strcmp(api->EpDevice_EpName(devices[i]), name)) return devices[i];
    return NULL;
}

/* Registers the plugin as "tests", if need be. */
static inline const OrtEpDevice* plugin_device(const char* name) {
    needs_version(32);
    noted(""); /* its journal outlives a library that the runtime unloads */
    if (!find_device(name)) OK(api->RegisterExecutionProviderLibrary(shared_env(), "tests", plugin_path()));
    return find_device(name);
}

static inline OrtSessionOptions* recording_options(void) {
    OrtSessionOptions* options = new_options();
    OK(api->AddSessionConfigEntry(options, "session.record_ep_graph_assignment_info", "1"));
    return options;
}

static inline OrtSessionOptions* with_provider(const char* name, const char* key, const char* value) {
    const OrtEpDevice* device = plugin_device(name);
    OrtSessionOptions* options = recording_options();
    OK(api->SessionOptionsAppendExecutionProvider_V2(options, shared_env(), &device, 1, &key, &value, key != NULL));
    return options;
}
