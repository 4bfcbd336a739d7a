/* Keys for OrtEnvCreationOptions.config_entries. The comment above a key gives its values. */
#pragma once

/* 0 or 1 */
static const char* const kOrtEnvAllowVirtualDevices = "allow_virtual_devices";
