#include "announce.h"
#include "private.h"
#include "words.h"
#include <string.h>

/* The defaults list hardware that most hosts lack. That is news only to one who has listed the
 * module, or set one of its options. */
static bool is_asked_for(const struct weft_config *config, const char *module)
{
    for (const struct entry *entry = config->rest->entries.first; entry; entry = entry->next) {
        if (entry->source < WEFT_SOURCE_FILE || !entry->key)
            continue;
        if (strcmp(entry->section, module) == 0)
            return true;
        if (entry == entries_find(&config->rest->entries, "weft", entry->key) &&
            list_names(entry->value, module))
            return true;
    }
    return false;
}

void announce_no_device(const struct weft_context *context, const struct weft_config *config,
                        const struct config_module *hardware, int status)
{
    bool is_news = status != WEFT_ERR_NO_DEVICE || is_asked_for(config, hardware->info.name);

    log_write(context->log, is_news ? WEFT_LOG_NOTICE : WEFT_LOG_INFO, "%s; going on without it",
              weft_last_error());
}

void announce_start(const struct weft_context *context, const struct weft_config *config)
{
    struct phrase hardware = {""}, protocols = {""};

    for (const struct module_file *file = config->rest->catalog.files; file; file = file->next)
        if (file->listed && file->problem)
            log_write(context->log,
                      is_asked_for(config, file->name) ? WEFT_LOG_NOTICE : WEFT_LOG_INFO,
                      "%s cannot load: %s; going on without it", file->name, file->problem);
    for (unsigned i = 0; i < context->device_count; i++)
        phrase_list(&hardware, ", ", context->devices[i].module.public.name);
    for (unsigned i = 0; i < config->protocol_count; i++)
        phrase_list(&protocols, ", ", config->protocols[i]->info.name);
    log_write(context->log, WEFT_LOG_INFO, "Weft %s is in use, with %s; hardware %s; protocols %s",
              weft_version(), config->file ? config->file : "no ini file", hardware.text,
              protocols.text);
}
