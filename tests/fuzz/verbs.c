/* The greeting of hw_verbs, between two live endpoints on a mock device. The input alters knocks,
 * answers, refusals and introductions on their way, as a stranger or as a holder of the address who
 * can prove them anew. It also makes up locators, ends calls and fails the library's functions. */
#include "../../modules/hw_verbs/knock.h"
#include "mock_verbs.h"
#include "scene.h"

#include <errno.h>

#define COMMON                                                                                     \
    "weft.hardware=hw_verbs", "hw_verbs.send_depth=128", "hw_verbs.receive_depth=16",              \
        "wait.mode=spin", "peer.reconnect_timeout=2s", "peer.stripe_min_size=3K", SMALL_ROUTES
#define PATIENCE 100 /* rounds of progress */
#define MAX_EDITS 3

static const char *const *const flavours[] = {
    (const char *[]){COMMON, "hw_verbs.device=mock0", "hw_verbs.mtu=1K", NULL},
    (const char *[]){COMMON, "hw_verbs.device=mock1", "hw_verbs.mtu=2K", NULL},
    (const char *[]){COMMON, "hw_verbs.device=mock0,mock1", "hw_verbs.mtu=1K", NULL},
    (const char *[]){COMMON, "hw_verbs.device=mock2", "hw_verbs.mtu=1K", NULL},
};
#define IPV6_FLAVOUR 3

/* What will happen to the next message of a kind. */
struct plot {
    bool proves, resizes;
    uint8_t length;
    struct {
        uint8_t offset, flips;
    } edits[MAX_EDITS];
};

static struct stage {
    struct weft_identity identities[2];
    struct plot plots[INTRODUCTION + 1];
    struct challenge challenges[4];
    unsigned answers;
    uint64_t true_proof, false_proof; /* of the last knock that was proved anew */
    bool has_lied;
} stage;

/* ---- Messages on their way ---- */

static void edit(const struct plot *plot, uint8_t *bytes, size_t *length, size_t capacity)
{
    for (int i = 0; i < MAX_EDITS; i++)
        bytes[plot->edits[i].offset % *length] ^= plot->edits[i].flips;
    if (plot->resizes) {
        *length = plot->length % (capacity + 1);
        memset(bytes + *length, 0, capacity - *length);
    }
}

static void lie_in_knock(const struct plot *plot, struct message *message,
                         const struct weft_identity *callee)
{
    struct knock knock;

    memcpy(&knock, message->bytes, sizeof(knock));
    if (knock.proof != PROOF(&knock, callee))
        return;
    stage.true_proof = knock.proof;
    edit(plot, (uint8_t *)&knock, &(size_t){sizeof(knock)}, sizeof(knock));
    stage.false_proof = knock.proof = PROOF(&knock, callee);
    message->is_forged = memcmp(knock.magic, KNOCK_MAGIC, sizeof(knock.magic)) != 0;
    memcpy(message->bytes, &knock, sizeof(knock));
}

/* It also hides from the caller that its knock was changed. */
static void lie_in_answer(const struct plot *plot, struct message *message,
                          const struct weft_identity *callee)
{
    struct answer answer;

    memcpy(&answer, message->bytes, sizeof(answer));
    if (answer.proof != PROOF(&answer, callee))
        return;
    if (answer.knock_proof == stage.false_proof)
        answer.knock_proof = stage.true_proof;

    uint64_t awaited = answer.knock_proof;

    edit(plot, (uint8_t *)&answer, &(size_t){sizeof(answer)}, sizeof(answer));
    answer.proof = PROOF(&answer, callee);
    message->is_forged = answer.knock_proof != awaited;
    memcpy(message->bytes, &answer, sizeof(answer));
}

static void lie_in_introduction(const struct plot *plot, struct message *message,
                                const struct weft_identity *callee)
{
    for (size_t i = 0; i < COUNT(stage.challenges); i++) {
        struct greeting greeting = {stage.challenges[i]};
        struct weft_address address;

        memcpy(&greeting.introduction, message->bytes, sizeof(greeting.introduction));
        if (!introduction_read(&greeting, callee, &address))
            continue;
        edit(plot, address.bytes, &address.length, WEFT_MAX_ADDRESS);
        insist(introduction_write(&greeting, callee, &address));
        memcpy(message->bytes, &greeting.introduction, sizeof(greeting.introduction));
        return;
    }
}

/* The manager pads its messages with zeros, so only an introduction has a length of its own. */
static void spoil(const struct plot *plot, struct message *message)
{
    const struct message before = *message;

    edit(plot, message->bytes, &message->length, UINT8_MAX);
    message->is_forged = memcmp(before.bytes, message->bytes, before.length) != 0 ||
                         (message->kind == INTRODUCTION && message->length != before.length);
}

static void tamper(struct message *message)
{
    static void (*const liars[])(const struct plot *, struct message *,
                                 const struct weft_identity *) = {
        [KNOCK] = lie_in_knock, [ANSWER] = lie_in_answer, [INTRODUCTION] = lie_in_introduction};
    struct plot plot = stage.plots[message->kind];

    stage.plots[message->kind] = (struct plot){0};
    if (message->kind == ANSWER)
        memcpy(&stage.challenges[stage.answers++ % COUNT(stage.challenges)], message->bytes,
               sizeof(struct challenge));
    if (!plot.proves || message->kind == REFUSAL) {
        spoil(&plot, message);
        return;
    }
    stage.has_lied = true;
    for (int i = 0; i < 2; i++)
        liars[message->kind](&plot, message, &stage.identities[i]);
}

/* ---- Mischief ---- */

static struct plot take_plot(struct input *input, uint8_t style)
{
    struct plot plot = {style & 1, style & 2, style & 2 ? take_byte(input) : 0};

    for (int i = 0; i < (style >> 2) % (MAX_EDITS + 1); i++) {
        plot.edits[i].offset = take_byte(input);
        plot.edits[i].flips = take_byte(input);
    }
    return plot;
}

/* An address with the secret of an endpoint or of nobody, and a locator that starts as its own. */
static void call_elsewhere(const struct actor *caller, const struct actor *model,
                           struct input *input)
{
    uint8_t style = take_byte(input);
    struct weft_address address = model->address;
    uint8_t *entry = address.bytes + WEFT_SECRET_SIZE;
    struct plot plot = take_plot(input, style);
    size_t length = entry[1];
    weft_peer_t peer;

    address.bytes[0] ^= style & 1;
    edit(&plot, entry + 2, &length, WEFT_MAX_ADDRESS - WEFT_SECRET_SIZE - 2);
    entry[1] = (uint8_t)length;
    address.length = WEFT_SECRET_SIZE + 2 + length;
    if (weft_peer_insert(caller->ep, &address, NULL, &peer) == WEFT_OK)
        weft_send(caller->ep, peer, "", 0, 0, 0, WEFT_INJECT, NULL);
}

static void let_time_pass(struct scene *scene, unsigned exponent)
{
    uint64_t usual = clock_step_ns;

    clock_step_ns <<= exponent;
    scene_progress(scene, 1);
    clock_step_ns = usual;
}

static void mischief(struct scene *scene, struct input *input)
{
    static const enum rdma_cm_event_type ends[] = {
        RDMA_CM_EVENT_REJECTED, RDMA_CM_EVENT_UNREACHABLE, RDMA_CM_EVENT_DISCONNECTED,
        RDMA_CM_EVENT_CONNECT_ERROR};
    uint8_t step = take_byte(input), verb = step % 16, detail = step >> 4;
    const struct actor *actor = &scene->actors[detail & 1];

    if (verb < 8) {
        stage.plots[verb % COUNT(stage.plots)] = take_plot(input, detail);
    } else if (verb < 10) {
        call_elsewhere(actor, &scene->actors[detail >> 1 & 1], input);
    } else if (verb < 12) {
        mock_end_call(detail >> 2, ends[detail % COUNT(ends)], take_byte(input) % 32);
    } else if (verb < 14) {
        mock.calls_until_failure = 1 + detail;
        mock.failure = verb & 1 ? ENOMEM : EINVAL;
    } else if (verb == 14) {
        weft_peer_break_link(actor->ep, actor->peer);
    } else {
        let_time_pass(scene, detail);
    }
}

/* Both call at once, and must end up connected. */
static void connect_in_peace(struct scene *scene)
{
    for (int i = 0; i < 2; i++)
        insist(
            !weft_send(scene->actors[i].ep, scene->actors[i].peer, "", 0, 0, 0, WEFT_INJECT, NULL));
    for (int i = 0; i < PATIENCE && !mock.introductions; i++)
        scene_progress(scene, 1);
    insist(mock.introductions);
}

void fuzz_verbs(struct input input)
{
    static struct weft_context *contexts[COUNT(flavours)];
    struct scene scene = {.mischief = mischief};
    uint8_t style = take_byte(&input);
    unsigned chosen[] = {style % COUNT(flavours), (style >> 2) % COUNT(flavours)};

    mock = (struct mock){.present = true, .tamper = tamper};
    stage = (struct stage){0};
    clock_step_ns = 200000;
    for (size_t i = 0; i < COUNT(flavours); i++)
        if (!contexts[i])
            contexts[i] = context_with(flavours[i]);
    random_state = 1 + (style >> 5);
    for (int i = 0; i < 2; i++) {
        actor_open(&scene.actors[i], contexts[chosen[i]]);
        memcpy(stage.identities[i].secret, scene.actors[i].address.bytes, WEFT_SECRET_SIZE);
    }
    scene_introduce(&scene);
    if ((style & 16) && (chosen[0] == IPV6_FLAVOUR) == (chosen[1] == IPV6_FLAVOUR))
        connect_in_peace(&scene);
    scene_play(&scene, input);
    clock_step_ns = 200000000;
    scene_close(&scene);
    insist(!mock.open_objects && (stage.has_lied || !mock.oversized_packets));
}
