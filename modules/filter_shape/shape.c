/* filter_shape: makes any hardware look like a network with a delay, jitter and a rate limit. */
#include <stdlib.h>
#include <weft/filter.h>

#define SECOND_NS UINT64_C(1000000000)

struct shape {
    uint64_t delay_ns, jitter_ns;
    uint64_t rate; /* bytes in a second */
};

struct line {
    uint64_t in_free_ns, out_free_ns; /* when each direction has carried what it was given */
    unsigned seed;                    /* every link starts alike, so that a simulation replays */
};

static const struct weft_option options[] = {
    {"delay", WEFT_OPTION_TIME, "0", "How long a packet takes, one way", .max = 10 * SECOND_NS},
    {"jitter", WEFT_OPTION_TIME, "0", "The most that chance adds to the delay", .max = SECOND_NS},
    {"rate", WEFT_OPTION_SIZE, "unlimited", "Bytes in a second, for each link and direction",
     .min = 1024},
    {0},
};

/* When bytes that set out at `start_ns` have arrived. */
static uint64_t cross(const struct shape *shape, struct line *line, uint64_t *free_ns,
                      uint64_t start_ns, size_t length)
{
    double chance = rand_r(&line->seed) / (double)RAND_MAX;

    if (*free_ns < start_ns)
        *free_ns = start_ns;
    *free_ns += (uint64_t)((double)length * SECOND_NS / (double)shape->rate);
    return *free_ns + shape->delay_ns + (uint64_t)(chance * (double)shape->jitter_ns);
}

static int delay_packet(struct weft_module *self, struct weft_passage *packet)
{
    struct line *line = packet->link_state;

    packet->due_ns = cross(self->state, line, &line->in_free_ns, packet->due_ns, packet->length);
    return WEFT_OK;
}

static void delay_transfer(struct weft_module *self, struct weft_passage *transfer, bool is_write)
{
    const struct shape *shape = self->state;
    struct line *line = transfer->link_state;

    /* A read's request goes there before its bytes come back. It takes none of the line's time. */
    transfer->due_ns = cross(shape, line, is_write ? &line->out_free_ns : &line->in_free_ns,
                             transfer->due_ns, transfer->length) +
                       (is_write ? 0 : shape->delay_ns);
}

static int start(struct weft_module *self)
{
    struct shape *shape = malloc(sizeof(*shape));

    if (!shape)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for its options");
    *shape = (struct shape){.delay_ns = weft_option_number(self, "delay"),
                            .jitter_ns = weft_option_number(self, "jitter"),
                            .rate = weft_option_number(self, "rate")};
    self->state = shape;
    return WEFT_OK;
}

static void stop(struct weft_module *self)
{
    free(self->state);
}

static const struct weft_filter filter = {
    .size = sizeof(filter),
    .flags = WEFT_FILTER_LOCAL | WEFT_FILTER_HOLDS,
    .link_state_size = sizeof(struct line),
    .receive = delay_packet,
    .transfer = delay_transfer,
};

WEFT_MODULE(.name = "filter_shape", .help = "Adds delay, jitter and a rate limit to what arrives",
            .options = options, .start = start, .stop = stop, .filter = &filter)
