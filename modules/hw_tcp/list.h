/* Circular lists. A node that is in no list points to itself, so removing it again is harmless. */
#ifndef TCP_LIST_H
#define TCP_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct list {
    struct list *next;
    struct list *prev;
};

#define owner_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* The body may remove `node`, and no other. */
#define weft_list_each(node, head)                                                                 \
    for (struct list * (node) = (head)->next, *following = (node)->next; (node) != (head);         \
         (node) = following, following = (node)->next)

static inline void list_init(struct list *node)
{
    node->next = node->prev = node;
}

static inline bool list_empty(const struct list *head)
{
    return head->next == head;
}

static inline void list_remove(struct list *node)
{
    node->prev->next = node->next;
    node->next->prev = node->prev;
    list_init(node);
}

/* Moves the node to the end of the list, from any list or none. */
static inline void list_append(struct list *head, struct list *node)
{
    list_remove(node);
    node->prev = head->prev;
    node->next = head;
    head->prev->next = node;
    head->prev = node;
}

/* Starts a list with all the nodes of another, for a walk during which anything may change. */
static inline void list_take_all(struct list *head, struct list *from)
{
    list_init(head);
    list_append(from, head);
    list_remove(from);
}

/* Removes and returns the first node, or NULL. */
static inline struct list *list_pop(struct list *head)
{
    struct list *node = head->next;
    if (node == head)
        return NULL;
    head->next = node->next;
    node->next->prev = head;
    list_init(node);
    return node;
}

#endif
