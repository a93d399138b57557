#include "harness.h"

typedef bool wanted_fn(const struct weft_completion *completion, const void *key);

static struct weft_completion take(struct node *node, size_t index)
{
    node->taken[index] = true;
    node->taken_count++;
    while (node->first_untaken < node->completion_count && node->taken[node->first_untaken])
        node->first_untaken++;
    return node->completions[index];
}

static const char *first_untaken_error(const struct node *node)
{
    for (size_t i = node->first_untaken; i < node->completion_count; i++)
        if (!node->taken[i] && node->completions[i].error)
            return node->completions[i].error;
    return "none";
}

static struct weft_completion await_wanted(struct node *node, wanted_fn *wanted, const void *key)
{
    uint64_t deadline = now_ms() + PATIENCE_MS;
    for (size_t at = node->first_untaken;; pump()) {
        for (; at < node->completion_count; at++)
            if (!node->taken[at] && wanted(&node->completions[at], key))
                return take(node, at);
        require(now_ms() < deadline, "a completion never came; %zu others did, first error: %s",
                untaken(node), first_untaken_error(node));
    }
}

static bool has_context(const struct weft_completion *completion, const void *context)
{
    return completion->context == context;
}

static bool has_kind(const struct weft_completion *completion, const void *kind)
{
    return completion->kind == *(const enum weft_kind *)kind;
}

static bool is_any(const struct weft_completion *completion, const void *unused)
{
    return true;
}

struct weft_completion await(struct node *node, const void *context)
{
    return await_wanted(node, has_context, context);
}

struct weft_completion await_status(struct node *node, const void *context, int status)
{
    struct weft_completion completion = await(node, context);
    require(completion.status == status, "an operation of kind %u ended with %s, not %s: %s",
            completion.kind, weft_status_name(completion.status), weft_status_name(status),
            completion.error ? completion.error : "no text");
    require(!completion.error == (status == WEFT_OK), "a failure has a text, and success none");
    return completion;
}

struct weft_completion await_ok(struct node *node, const void *context)
{
    return await_status(node, context, WEFT_OK);
}

struct weft_completion await_kind(struct node *node, enum weft_kind kind)
{
    return await_wanted(node, has_kind, &kind);
}

struct weft_completion await_next(struct node *node)
{
    return await_wanted(node, is_any, NULL);
}

size_t untaken(const struct node *node)
{
    return node->completion_count - node->taken_count;
}
