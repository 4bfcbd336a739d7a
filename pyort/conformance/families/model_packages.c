/* Model packages: what a manifest lists, the choice of a variant, and its session. */
#include <sys/stat.h>

#include "conformance.h"

MODEL(negate, g(float[n] x) => (float[n] y) { y = Neg(x) })

#if ORT_API_VERSION >= 32
#define PACKAGES api->GetModelPackageApi()

static void write_file(const char* folder, const char* name, const void* content, size_t size) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE* file = fopen(path, "wb");
    CHECK(file && fwrite(content, 1, size, file) == size && fclose(file) == 0);
}

/* Its component `main` has the variants `bare`, which names no provider, and `cpu`. */
static OrtModelPackageContext* open_package(void) {
    static const char manifest[] =
        "{\"schema_version\": \"1.0\", \"components\": {\"main\": {\"variants\": {\"bare\": {}, \"cpu\": {"
        "\"ep\": \"CPUExecutionProvider\", \"variant_directory\": \"files\","
        "\"executor_info\": {\"ort\": {\"model_file\": \"model.onnx\"}}}}}}}";
    const char *root = scratch_path("package"), *files = scratch_path("package/files");
    size_t size;
    const void* model = model_bytes(&negate, &size);
    CHECK(mkdir(root, 0700) == 0 && mkdir(files, 0700) == 0);
    write_file(root, "manifest.json", manifest, strlen(manifest));
    write_file(files, "model.onnx", model, size);
    return GET(OrtModelPackageContext*, PACKAGES->CreateModelPackageContext, root);
}

ABI(a_package_lists_its_components_and_variants) {
    needs_version(32);
    OrtModelPackageContext* package = open_package();
    const char* const* names;
    CHECK(GET(int64_t, PACKAGES->ModelPackage_GetSchemaVersion, package) == 1);
    CHECK(GET(size_t, PACKAGES->ModelPackage_GetComponentCount, package) == 1);
    CHECK(GET(size_t, PACKAGES->ModelPackage_GetComponentNames, package, &names) == 1);
    SAME_TEXT(names[0], "main");
    CHECK(GET(size_t, PACKAGES->ModelPackage_GetVariantCount, package, "main") == 2);
    CHECK(GET(size_t, PACKAGES->ModelPackage_GetVariantNames, package, "main", &names) == 2);
    SAME_TEXT(names[1], "cpu");
    SAME_TEXT(GET(const char*, PACKAGES->ModelPackage_GetVariantEpName, package, "main", "cpu"),
              "CPUExecutionProvider");
    CHECK(!GET(const char*, PACKAGES->ModelPackage_GetVariantEpName, package, "main", "bare"));
    FAILS(ANY_ERROR, PACKAGES->ModelPackage_GetVariantCount(package, "absent", &(size_t){0}));
    PACKAGES->ReleaseModelPackageContext(package);
}

ABI(the_variant_for_the_provider_is_loaded) {
    needs_version(32);
    OrtModelPackageContext* package = open_package();
    OrtModelPackageOptions* intent = GET(
        OrtModelPackageOptions*, PACKAGES->CreateModelPackageOptionsFromSessionOptions, shared_env(), new_options());
    OrtModelPackageComponentContext* choice =
        GET(OrtModelPackageComponentContext*, PACKAGES->SelectComponent, package, "main", intent);
    SAME_TEXT(GET(const char*, PACKAGES->ModelPackageComponent_GetSelectedVariantName, choice), "cpu");
    SAME_TEXT(GET(const char*, PACKAGES->ModelPackageComponent_GetSelectedVariantFolderPath, choice),
              GET(const char*, PACKAGES->ModelPackage_ResolveStringRef, package, NULL, "files", 1));
    OrtSession* session = GET(OrtSession*, PACKAGES->CreateSession, shared_env(), choice, NULL);
    PACKAGES->ReleaseModelPackageComponentContext(choice);
    PACKAGES->ReleaseModelPackageOptions(intent);
    PACKAGES->ReleaseModelPackageContext(package);
    HOLDS(float, run_xy(session, FLOATS(SHAPE(2), 1, -2)), -1, 2);
}
#endif
