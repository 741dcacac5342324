/* A manager's settings, and the host's own beside them. docs/settings.md lists the keys. */
#ifndef EM_SETTINGS_H
#define EM_SETTINGS_H

#include <em/base.h>

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum em_setting_type {
    EM_SETTING_INTEGER,  /* 5000, 5e3 */
    EM_SETTING_REAL,     /* 0.5 */
    EM_SETTING_SWITCH,   /* on, off, true, false, yes, no, 1, 0; reads as 1 or 0 */
    EM_SETTING_DURATION, /* 250us, 1.5s; ns, us, ms, s, min or h; reads as nanoseconds */
    EM_SETTING_TEXT      /* the rest of the line */
} em_setting_type;

/* A row of a table. It has no size field, and will not grow. */
typedef struct em_setting {
    const char *key; /* lower case, with a prefix of the host's: "llvm.inline" */
    em_setting_type type;
    const char *initial; /* as a person would write it */
    double low, high;    /* the range; both 0 for any from 0 to 2^53 */
    const char *help;    /* one sentence */
} em_setting;

/* Adds the host's keys.
 * Owner:   the caller, who keeps `table` and its text alive as long as the manager.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_EXISTS, EM_ERR_MEMORY; none is then added. */
EM_API em_status em_settings_define(em_manager *manager, const em_setting *table, size_t count);

/* Apply KEY=VALUE pairs, from text or from a file of at most 1 MiB. Line ends and commas separate
 * them, and # starts a comment. They take effect at once, also on a running manager.
 * Owner:   the text is copied.
 * Threads: any.
 * Errors:  EM_ERR_NOT_FOUND (the file; or a key, with the nearest valid one), EM_ERR_FORMAT (with
 *          the line), EM_ERR_ARGUMENT, EM_ERR_LIMIT, EM_ERR_SYSTEM (the file, or a refused
 *          thread), EM_ERR_MEMORY; nothing is then changed. */
EM_API em_status em_settings_set(em_manager *manager, const char *text);
EM_API em_status em_settings_load(em_manager *manager, const char *path);

/* Read a setting: as a number, or as it was written.
 * Owner:   the text is the manager's, until that key is set again.
 * Threads: any.
 * Errors:  NAN or NULL for an unknown key. */
EM_API double em_settings_number(em_manager *manager, const char *key);
EM_API const char *em_settings_text(em_manager *manager, const char *key);

/* Writes each key with its present value and its help, laid out for a --help page.
 * Owner:   the caller owns `stream`.
 * Threads: any, while no other changes a setting.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_SYSTEM. */
EM_API em_status em_settings_help(em_manager *manager, FILE *stream);

#ifdef __cplusplus
}
#endif

#endif
