/* Reads settings from a file, and lists them on a stream. */
#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"
#include "em/configure.h"

#include <errno.h>
#include <string.h>

enum { SETTINGS_FILE_BYTES = 1 << 20 };

static em_status settings_read_file(const char *path, char *text)
{
    EMI_HIGH_DESCRIPTORS;
    FILE *file = fopen(path, "re");
    if (!file)
        return emi_fail(errno == ENOENT ? EM_ERR_NOT_FOUND : EM_ERR_SYSTEM, "cannot open %s: %m",
                        path);
    size_t bytes = fread(text, 1, SETTINGS_FILE_BYTES + 1, file);
    em_status status = EM_OK;
    if (ferror(file))
        status = emi_fail(EM_ERR_SYSTEM, "cannot read %s: %m", path);
    else if (bytes > SETTINGS_FILE_BYTES)
        status = emi_fail(EM_ERR_LIMIT, "%s is over the 1 MiB that settings may take", path);
    else if (strlen(text) < bytes)
        status =
            emi_fail(EM_ERR_FORMAT, "%s holds zero bytes: if it is UTF-16, save it as UTF-8", path);
    fclose(file);
    return status;
}

em_status em_settings_load(em_manager *manager, const char *path)
{
    EMI_CALL;
    if (!manager || !path)
        return emi_fail_null();
    char *text = emi_new(&manager->allocator, char, SETTINGS_FILE_BYTES + 1);
    em_status status = text ? settings_read_file(path, text) : EM_ERR_MEMORY;
    if (status == EM_OK)
        return emi_settings_apply(manager, text, path);
    emi_free(&manager->allocator, text);
    return status;
}

em_status em_settings_help(em_manager *manager, FILE *stream)
{
    EMI_CALL;
    if (!manager || !stream)
        return emi_fail_null();
    EMI_QUIET_WRITES;
    for (size_t i = 0; i < manager->settings.count; i++) {
        const emi_setting_value *value = &manager->settings.values[i];
        char shown[EMI_SETTINGS_QUOTED_BYTES], pair[EMI_SETTINGS_KEY_BYTES + sizeof shown + 1];
        em_text_escape(shown, sizeof shown, emi_setting_text(value));
        snprintf(pair, sizeof pair, "%s=%s", value->row->key, shown);
        if (fprintf(stream, "  %-24s  %s\n", pair, value->row->help) < 0)
            return emi_fail(EM_ERR_SYSTEM, "cannot write the settings: %m");
    }
    return fflush(stream) ? emi_fail(EM_ERR_SYSTEM, "cannot write the settings: %m") : EM_OK;
}
