/* Finding a stored message: for a receive, by its msg_id, or as one that was claimed. */
#include "match.h"

#define ALL_VIEWS ((1U << MAX_VIEWS) - 1)

/* The messages that a receive may take, oldest first: one sender's, or all. */
struct line {
    const struct list *head;
    size_t link_offset;
};

static struct weft_message *message_at(struct line line, const struct list *node)
{
    return (struct weft_message *)((char *)node - line.link_offset);
}

static struct key claim_key(const struct weft_message *message)
{
    return (struct key){(uintptr_t)message, (uint64_t)AS_CLAIMED << KIND_SHIFT};
}

static struct weft_message *look_up(const struct matcher *matcher, struct key key)
{
    struct keyed_node *node = keyed_first(&matcher->index, key);

    return node ? container_of(node, struct entry, node)->message : NULL;
}

static bool add_entry(struct weft_message *message, unsigned kind, struct key key)
{
    struct matcher *matcher = matcher_of(message->peer);
    struct entry *entry = pool_get(&matcher->station.pool, sizeof(*entry));

    if (!entry)
        return false;
    entry->message = message;
    entry->kind = kind;
    entry->next = message->entries;
    message->entries = entry;
    matcher->held_bytes += pool_footprint(entry);
    keyed_append(&matcher->index, &entry->node, key);
    return true;
}

bool message_file(struct weft_message *message, enum entry_kind kind)
{
    return add_entry(message, kind,
                     kind == AS_CLAIMED ? claim_key(message)
                                        : id_key(message->peer, message->envelope.msg_id, kind));
}

void message_unfile(struct weft_message *message, uint32_t kinds)
{
    struct matcher *matcher = matcher_of(message->peer);

    message->views &= (uint16_t)~kinds;
    for (struct entry **at = &message->entries, *entry; (entry = *at);) {
        if (!(kinds >> entry->kind & 1)) {
            at = &entry->next;
            continue;
        }
        *at = entry->next;
        if (entry->kind < MAX_VIEWS)
            view_release(&matcher->message_views, entry->kind);
        keyed_remove(&matcher->index, &entry->node);
        matcher->held_bytes -= pool_footprint(entry);
        pool_put(&matcher->station.pool, entry);
    }
}

struct weft_message *message_by_id(const struct peer *peer, uint32_t msg_id, enum entry_kind kind)
{
    return look_up(matcher_of(peer), id_key(peer, msg_id, kind));
}

bool message_is_claimed(const struct matcher *matcher, const struct weft_message *message)
{
    return look_up(matcher, claim_key(message));
}

void waiting_remove(struct weft_message *message)
{
    matcher_of(message->peer)->messages -= !list_empty(&message->arrival);
    list_remove(&message->arrival);
    list_remove(&message->sibling);
    if (unlikely(message->views))
        message_unfile(message, ALL_VIEWS);
}

/* Those that a view has are always the oldest of their line, so the rest are at its end. */
static bool complete_view(struct matcher *matcher, struct line line, unsigned view)
{
    struct views *views = &matcher->message_views;
    const struct list *node = line.head->prev;

    while (node != line.head && !(message_at(line, node)->views >> view & 1))
        node = node->prev;
    for (node = node->next; node != line.head; node = node->next) {
        struct weft_message *message = message_at(line, node);
        const struct envelope *envelope = &message->envelope;

        if (!add_entry(message, view,
                       view_key(views, view, message->peer, envelope->flags, envelope->tag)))
            return false;
        message->views |= (uint16_t)(1U << view);
        view_hold(views, view);
    }
    return true;
}

struct weft_message *waiting_find(struct matcher *matcher, const struct peer *peer, uint32_t flags,
                                  uint64_t tag, uint64_t ignore)
{
    struct line line =
        peer ? (struct line){&sender_of(peer)->waiting, offsetof(struct weft_message, sibling)}
             : (struct line){&matcher->arrivals, offsetof(struct weft_message, arrival)};
    size_t passed = 0;

    weft_list_each (node, line.head) {
        struct weft_message *message = message_at(line, node);

        if (!((message->envelope.tag ^ tag) & ~ignore) &&
            !((message->envelope.flags ^ flags) & WEFT_TAGGED))
            return message;
        if (++passed != SHORT_SEARCH)
            continue;

        /* With no view left, or no memory for it, the search goes on one by one. */
        unsigned view = view_for(&matcher->message_views, peer, ignore);

        if (view != NO_VIEW && complete_view(matcher, line, view))
            return look_up(matcher, view_key(&matcher->message_views, view, peer, flags, tag));
    }
    return NULL;
}
