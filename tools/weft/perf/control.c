#include "control.h"
#include "recipe.h"
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

int control_cut(struct control *control, int status, const char *text)
{
    if (!control->status) {
        control->status = status;
        snprintf(control->error, sizeof(control->error), "%s", text);
    }
    return control->status;
}

static void take_note(struct control *control, size_t length)
{
    struct note *note = &control->inbox;

    if (length != sizeof(*note) || note->verb < VERB_OPEN || note->verb > VERB_FAILED) {
        control_cut(control, WEFT_ERR_PROTOCOL, "the peer is not this version of weft perf");
    } else if (note->verb == VERB_FAILED) {
        control->peer_failed = true;
        control->status = note->failed.status < 0 ? note->failed.status : WEFT_ERR_PROTOCOL;
        snprintf(control->error, sizeof(control->error), "the peer failed: %.*s", MAX_ERROR,
                 note->failed.text);
    } else {
        control->arrived = true;
    }
}

static void on_completion(void *arg, const struct weft_completion *done)
{
    struct control *control = arg;

    if (done->kind != WEFT_RECV) {
        if (done->status && done->peer == control->peer)
            control_cut(control, done->status, done->error);
        return;
    }
    control->receiving = false;
    if (done->status) {
        control_cut(control, done->status, done->error);
    } else {
        control->peer = done->peer;
        take_note(control, done->length);
    }
}

void control_adopt(struct control *control, int fd)
{
    *control = (struct control){.fd = fd};
}

/* The user's hardware, under routes that need nothing from it but packets. */
static int open_context(const struct weft_context_attr *attr, struct weft_context **context)
{
    struct recipe recipe;

    recipe_init(&recipe, attr);
    recipe_add(&recipe, "weft.protocols=proto_eager,proto_longcts");
    recipe_add(&recipe, "weft.follow=no");
    recipe_add(&recipe, "route.eager.fallback=none");
    recipe_add(&recipe, "route.medium.fallback=none");
    recipe_add(&recipe, "route.longcts.fallback=none");
    recipe_prefer(&recipe, "eager");
    recipe_prefer(&recipe, "longcts");
    recipe_add(&recipe, "route.longcts.priority=1");
    int status = recipe_open_context(&recipe, context);

    recipe_fini(&recipe);
    return status;
}

int control_open(struct control *control, const struct weft_context_attr *attr,
                 const struct weft_address *address)
{
    struct weft_ep_attr ep = {.size = sizeof(ep), .sink = on_completion, .sink_arg = control};

    *control = (struct control){.fd = -1, .peer = WEFT_ANY_PEER};
    int status = open_context(attr, &control->context);

    if (!status)
        status = weft_ep_open(control->context, &ep, &control->ep);
    if (!status && address)
        status = weft_peer_insert(control->ep, address, NULL, &control->peer);
    return status ? control_cut(control, status, weft_last_error()) : WEFT_OK;
}

void control_close(struct control *control)
{
    if (control->fd >= 0)
        close(control->fd);
    if (control->ep)
        weft_ep_close(control->ep);
    if (control->context)
        weft_context_close(control->context);
    control_adopt(control, -1);
}

static void read_socket(struct control *control, bool block)
{
    ssize_t length =
        recv(control->fd, &control->inbox, sizeof(control->inbox), block ? 0 : MSG_DONTWAIT);

    if (length > 0)
        take_note(control, (size_t)length);
    else if (length == 0 || (errno != EAGAIN && errno != EINTR))
        control_cut(control, WEFT_ERR_PEER_LOST, "the peer's process has died");
}

static void read_endpoint(struct control *control, bool block)
{
    int status;

    if (control->receiving) {
        status = block ? weft_ep_wait(control->ep, -1) : weft_ep_progress(control->ep);
    } else {
        control->receiving = true;
        status = weft_recv(control->ep, control->peer, &control->inbox, sizeof(control->inbox), 0,
                           0, 0, NULL);
    }
    if (status < 0)
        control_cut(control, status, weft_last_error());
}

static int read_line(struct control *control, bool block)
{
    if (!control->status && !control->arrived)
        (control->ep ? read_endpoint : read_socket)(control, block);
    return control->status;
}

int control_poll(struct control *control)
{
    return read_line(control, false);
}

int control_receive(struct control *control, struct note *note)
{
    while (!control->arrived)
        if (read_line(control, true))
            return control->status;
    *note = control->inbox;
    control->arrived = false;
    return WEFT_OK;
}

int control_send(struct control *control, const struct note *note)
{
    if (control->status)
        return control->status;
    if (!control->ep) {
        /* If the peer is gone, reading says so, and finds its last words first. */
        send(control->fd, note, sizeof(*note), MSG_NOSIGNAL);
        return WEFT_OK;
    }
    int status =
        weft_send(control->ep, control->peer, note, sizeof(*note), 0, 0, WEFT_INJECT, NULL);

    return status ? control_cut(control, status, weft_last_error()) : WEFT_OK;
}

void control_send_failure(struct control *control, int status, const char *text)
{
    struct note note = {.verb = VERB_FAILED, .failed.status = status};

    snprintf(note.failed.text, sizeof(note.failed.text), "%.*s", MAX_ERROR - 1, text);
    control_send(control, &note);
}
