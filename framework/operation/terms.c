/* What a step may ask about its operation's peer, and about other modules. */
#include "op.h"
#include <stdlib.h>

const void *weft_op_service(const struct weft_op *public, const char *name, uint32_t version,
                            struct weft_module **provider)
{
    const struct plan *plan = ((const struct op *)public)->owner->station.plan;

    for (unsigned i = 0; i < plan->module_count; i++) {
        const struct weft_service *service = module_service(plan->modules[i]->loaded, name);

        if (service && service->version == version) {
            *provider = &plan->modules[i]->public;
            return service->functions;
        }
    }
    weft_fail(WEFT_ERR_REJECTED,
              "no module in weft.protocols offers version %u of the service \"%s\"", version, name);
    return NULL;
}

uint64_t *weft_op_peer_word(struct weft_op *public, const struct weft_module *self)
{
    struct peer *peer = op_of(public)->peer;

    if (!peer->module_words)
        peer->module_words = calloc(MAX_MODULES, sizeof(*peer->module_words));
    if (!peer->module_words) {
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a module's state");
        return NULL;
    }
    return &peer->module_words[((const struct module *)self)->index];
}

uint32_t weft_op_capabilities(const struct weft_op *op)
{
    struct link *link = ((const struct op *)op)->peer->link;

    return link ? link_port(link)->device->public.capabilities : 0;
}

bool weft_op_peer_is_weft(const struct weft_op *op)
{
    return peer_is_weft(((const struct op *)op)->peer);
}

bool weft_op_peer_has(const struct weft_op *op, unsigned feature_bit)
{
    const struct session *session = &((const struct op *)op)->peer->session;

    return session->handshake_received && feature_bit < 64 &&
           session->handshake.features >> feature_bit & 1;
}
