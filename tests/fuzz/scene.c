#include "scene.h"

#define MAX_STEPS 200
#define MAX_BLOCKS 100
#define FIRST_BATCH_SHAPE 0xe0

struct operation {
    uint8_t *pieces[2];
    uint8_t result[WEFT_MAX_ATOMIC];
};

static void operation_free(struct operation *operation)
{
    free(operation->pieces[0]);
    free(operation->pieces[1]);
    free(operation);
}

static void complete(void *arg, const struct weft_completion *completion)
{
    struct actor *actor = arg;

    insist(completion->status ? *completion->error != '\0' : !completion->error);
    if (completion->kind > WEFT_FLUSH || (completion->flags & WEFT_PART))
        return;
    insist(actor->in_flight > 0);
    actor->in_flight--;
    operation_free(completion->context);
}

void actor_open(struct actor *actor, struct weft_context *context)
{
    *actor = (struct actor){.memory = calloc(1, REGION_SIZE)};
    insist(!weft_ep_open(
        context, &(struct weft_ep_attr){sizeof(struct weft_ep_attr), complete, actor}, &actor->ep));
    insist(!weft_region_open(context, actor->memory, REGION_SIZE,
                             WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE, &actor->region));
    actor->key = weft_region_key(actor->region);
    weft_ep_address(actor->ep, &actor->address);
}

static void close_region(struct actor *actor)
{
    if (!actor->region || weft_region_close(actor->region) != WEFT_OK)
        return;
    actor->region = NULL;
    free(actor->memory);
}

void scene_introduce(struct scene *scene)
{
    for (int i = 0; i < 2; i++) {
        struct actor *actor = &scene->actors[i];

        if (actor->ep)
            insist(!weft_peer_insert(actor->ep, &scene->actors[!i].address, NULL, &actor->peer));
    }
}

void scene_progress(struct scene *scene, unsigned rounds)
{
    for (unsigned i = 0; i < 2 * rounds; i++)
        if (scene->actors[i % 2].ep)
            insist(weft_ep_progress(scene->actors[i % 2].ep) >= 0);
}

static uint32_t take_flags(struct input *input, uint32_t kind)
{
    static const uint32_t allowed[WEFT_FLUSH + 1] = {
        [WEFT_SEND] = WEFT_TAGGED | WEFT_DATA | WEFT_DELIVERY | WEFT_COPY | WEFT_FENCE,
        [WEFT_WRITE] = WEFT_DATA | WEFT_DELIVERY | WEFT_COPY | WEFT_FENCE,
        [WEFT_READ] = WEFT_FENCE,
        [WEFT_ATOMIC] = WEFT_DELIVERY | WEFT_FENCE,
        [WEFT_RECV] = WEFT_TAGGED | WEFT_MULTI};

    return take_byte(input) & allowed[kind];
}

/* Messages in one piece may take the short calls, which have a path of their own. */
static int submit(struct weft_ep *ep, const struct weft_request *request, bool briefly)
{
    const struct iovec *buffer = request->iov;

    if (briefly && request->kind == WEFT_SEND)
        return weft_send(ep, request->peer, buffer->iov_base, buffer->iov_len, request->tag, 0,
                         request->flags, request->context);
    if (briefly && request->kind == WEFT_RECV)
        return weft_recv(ep, request->peer, buffer->iov_base, buffer->iov_len, request->tag, 0,
                         request->flags, request->context);
    return weft_post(ep, request);
}

/* Blocks of ever greater length with gaps between them, so that some are packed and some not. */
static int submit_batch(struct weft_ep *ep, const struct weft_request *request, uint8_t style)
{
    const struct iovec *buffer = request->iov;
    struct weft_block blocks[MAX_BLOCKS];
    size_t count = 0, length = 1 + style % 16;

    for (size_t at = 0; count < MAX_BLOCKS && at + length <= buffer->iov_len; count++) {
        blocks[count] = (struct weft_block){at, buffer->iov_len - at - length, length};
        at += length + 1;
        length += length * (style >> 4 & 3) / 2;
    }
    return weft_post_batch(ep,
                           &(struct weft_batch){sizeof(struct weft_batch), request->kind,
                                                style & 64 ? WEFT_TAGGED : 0, request->peer,
                                                request->context, buffer->iov_base, buffer->iov_len,
                                                *request->remote, blocks, count});
}

static void post(struct actor *actor, const struct actor *other, uint32_t kind, struct input *input)
{
    static const size_t lengths[] = {0, 8, 32, 900, 2500, 3500, 5000, 8000, 12000, REGION_SIZE};
    static const uint8_t compare[WEFT_MAX_ATOMIC];
    uint8_t size = take_byte(input), shape = take_byte(input);
    size_t length = kind == WEFT_FLUSH ? 0 : lengths[size % COUNT(lengths)];
    size_t first = shape & 1 ? length / 2 : length;
    struct operation *operation = malloc(sizeof(*operation));

    insist(operation);
    *operation = (struct operation){
        {calloc(1, first + !first), calloc(1, length - first + (first == length))}};

    struct iovec iov[] = {{operation->pieces[0], first}, {operation->pieces[1], length - first}};
    struct weft_remote remote = {(uintptr_t)other->memory, length, other->key};
    struct weft_request request = {
        sizeof(request), kind, take_flags(input, kind), actor->peer,
        operation,       iov,  1 + (shape & 1),         .tag = shape >> 1 & 1};

    if (kind == WEFT_RECV && (shape & 4))
        request.peer = WEFT_ANY_PEER;
    if (kind == WEFT_WRITE || kind == WEFT_READ || kind == WEFT_ATOMIC) {
        request.remote = &remote;
        request.remote_count = 1;
    }
    if (kind == WEFT_ATOMIC) {
        request.datatype = shape >> 4;
        request.atomic_op = take_byte(input) % (WEFT_ATOMIC_SWAP_MASKED + 1);
        request.compare = request.atomic_op >= WEFT_ATOMIC_SWAP_EQ ? compare : NULL;
        request.result = shape & 4 ? operation->result : NULL;
    }
    actor->in_flight++;

    bool is_batch = (kind == WEFT_WRITE || kind == WEFT_READ) && shape >= FIRST_BATCH_SHAPE;

    if (is_batch ? submit_batch(actor->ep, &request, size)
                 : submit(actor->ep, &request, (shape & 9) == 8)) {
        actor->in_flight--;
        operation_free(operation);
    } else {
        actor->latest = operation;
    }
}

static void upset(struct scene *scene, struct actor *actor, uint8_t how)
{
    if (how % 4 == 0)
        close_region(actor);
    else if (how % 4 == 1)
        weft_peer_remove(actor->ep, actor->peer);
    else if (how % 4 == 2)
        scene_introduce(scene);
    else if (how == 3)
        weft_ep_arm(actor->ep);
    else
        weft_cancel(actor->ep, actor->latest);
}

void scene_play(struct scene *scene, struct input input)
{
    for (int i = 0; i < MAX_STEPS && input.left; i++) {
        uint8_t step = take_byte(&input), verb = step % 16;
        bool second = (step & 16) && scene->actors[1].ep;
        struct actor *actor = &scene->actors[second];

        if (verb <= WEFT_FLUSH)
            post(actor, &scene->actors[!second], verb, &input);
        else if (verb == 6)
            upset(scene, actor, step >> 5);
        else if (verb == 7)
            insist(weft_ep_progress(actor->ep) >= 0);
        else if (verb == 8)
            scene_progress(scene, 1 + (step >> 4));
        else
            scene->mischief(scene, &input);
    }
    scene_progress(scene, 12);
}

void scene_close(struct scene *scene)
{
    for (int i = 0; i < 2; i++) {
        int status = weft_ep_close(scene->actors[i].ep);

        insist((!status || status == WEFT_ERR_UNDELIVERED) && !scene->actors[i].in_flight);
    }
    for (int i = 0; i < 2; i++) {
        close_region(&scene->actors[i]);
        insist(!scene->actors[i].region);
    }
}

size_t forge_packet(const struct actor *victim, struct input *input, uint8_t *packet)
{
    uint8_t style = take_byte(input);

    memset(packet, 0, MAX_FORGERY);
    if (style % 8 == 0) {
        memcpy(packet, (uint8_t[]){9, 4, 0, 0, 4, 0, 0, 0, take_byte(input), style >> 7}, 10);
        return 16;
    }

    struct input given = take_bytes(input, take_byte(input) % 128);
    size_t length = given.left + (style & 4 ? take_byte(input) * 3U : 0);

    memcpy(packet, given.bytes, given.left);
    if (style & 1)
        packet[1] = 4;
    if (style & 2) {
        struct weft_remote range = {(uintptr_t)victim->memory + take_byte(input),
                                    take_number(input, 2), victim->key};

        memcpy(packet + (style >> 5) * 8, &range, sizeof(range));
    }
    return length;
}
