#include "traffic.h"

#define BLOCK (64 * KIB)

struct traffic traffic_open(struct node *a, struct node *b)
{
    struct traffic traffic = {.pair = {a, b, node_connect(a, b), node_connect(b, a)},
                              .near = test_alloc(LONG),
                              .far = window_open(b, LONG, READ_WRITE)};

    return traffic;
}

void traffic_close(struct traffic *traffic)
{
    struct node *nodes[] = {traffic->pair.a, traffic->pair.b};

    require_quiet(&traffic->pair);
    for (size_t i = 0; i < COUNT(nodes); i++) {
        const struct weft_stats *stats = weft_ep_stats(nodes[i]->ep);

        require_eq(stats->failed_operations + stats->failed_peers, 0);
    }
    for (size_t i = 0; i < COUNT(nodes); i++) {
        node_enter(nodes[i]);

        int status = weft_ep_close(nodes[i]->ep);

        nodes[i]->ep = NULL;
        require(status == WEFT_OK, "%s\n%s", weft_last_error(), nodes[i]->log);
        settle();
    }
}

static bool goes_out(enum way way)
{
    return way != BY_READ && way != BY_READ_BATCH;
}

static op_t start_batch(const struct traffic *traffic, enum weft_kind kind)
{
    struct weft_block blocks[LONG / BLOCK];
    struct weft_batch batch = {.size = sizeof(batch),
                               .kind = kind,
                               .peer = traffic->pair.to_b,
                               .context = new_op(),
                               .buffer = traffic->near,
                               .length = LONG,
                               .remote = traffic->far.whole,
                               .blocks = blocks,
                               .block_count = COUNT(blocks)};

    /* In an order in which no two join. */
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = (struct weft_block){(i ^ 1) * BLOCK, (i ^ 1) * BLOCK, BLOCK};
    require_ok(weft_post_batch(traffic->pair.a->ep, &batch));
    return batch.context;
}

void traffic_start(struct traffic *traffic, enum way way)
{
    const struct pair *pair = &traffic->pair;

    traffic->way = way;
    pattern_fill(goes_out(way) ? traffic->near : traffic->far.bytes, LONG, ++traffic->seed);
    if (way == BY_SEND) {
        node_enter(pair->b);
        traffic->receive = start_recv(pair->b, WEFT_ANY_PEER, traffic->far.bytes, LONG, 0, 0);
    }
    node_enter(pair->a);
    if (way == BY_SEND)
        traffic->started = start_send(pair->a, pair->to_b, traffic->near, LONG, 0, 0);
    else if (way == BY_WRITE)
        traffic->started =
            start_access(pair, WEFT_WRITE, traffic->near, traffic->far.whole, WEFT_DELIVERY);
    else if (way == BY_READ)
        traffic->started = start_access(pair, WEFT_READ, traffic->near, traffic->far.whole, 0);
    else
        traffic->started = start_batch(traffic, goes_out(way) ? WEFT_WRITE : WEFT_READ);
}

void traffic_finish(struct traffic *traffic)
{
    await_ok(traffic->pair.a, traffic->started);
    if (traffic->way == BY_SEND)
        require_eq(await_ok(traffic->pair.b, traffic->receive).length, LONG);
    require_pattern(goes_out(traffic->way) ? traffic->far.bytes : traffic->near, LONG,
                    traffic->seed);
}

void traffic_move(struct traffic *traffic, enum way way)
{
    traffic_start(traffic, way);
    traffic_finish(traffic);
}

/* ---- Counters ---- */

static struct weft_rail_stats sum_of_rails(struct node *node)
{
    const struct weft_stats *stats = weft_ep_stats(node->ep);
    struct weft_rail_stats sum = {0};

    for (unsigned i = 0; i < stats->rail_count; i++) {
        sum.peers += stats->rails[i].peers;
        sum.bytes_sent += stats->rails[i].bytes_sent;
        sum.bytes_received += stats->rails[i].bytes_received;
    }
    return sum;
}

unsigned rails_up(struct node *node)
{
    return sum_of_rails(node).peers;
}

void await_rails(struct traffic *traffic, unsigned count)
{
    traffic_move(traffic, BY_SEND);
    pump_until(rails_up(traffic->pair.a) == count && rails_up(traffic->pair.b) == count);
}

const struct weft_rail_stats *rail_named(struct node *node, const char *name)
{
    const struct weft_stats *stats = weft_ep_stats(node->ep);
    unsigned i = 0;

    while (i < stats->rail_count && strcmp(stats->rails[i].name, name) != 0)
        i++;
    require(i < stats->rail_count, "it has no rail %s", name);
    return &stats->rails[i];
}

uint64_t rail_bytes(const struct weft_rail_stats *rail)
{
    return rail->bytes_sent + rail->bytes_received;
}

uint64_t carried_by_rails(struct node *node)
{
    struct weft_rail_stats sum = sum_of_rails(node);

    return rail_bytes(&sum);
}

static bool counts_agree(const struct pair *pair)
{
    struct weft_rail_stats a = sum_of_rails(pair->a), b = sum_of_rails(pair->b);

    return a.bytes_sent == b.bytes_received && a.bytes_received == b.bytes_sent;
}

static bool all_have_grown(struct node *node, const struct weft_stats *before, uint64_t least)
{
    const struct weft_stats *stats = weft_ep_stats(node->ep);

    for (unsigned i = 0; i < stats->rail_count; i++)
        if (before->rails[i].peers &&
            rail_bytes(&stats->rails[i]) < rail_bytes(&before->rails[i]) + least)
            return false;
    return true;
}

void require_shared(struct traffic *traffic, enum way way, uint64_t least)
{
    const struct weft_stats before = *weft_ep_stats(traffic->pair.a->ep);

    test_case("way %d", way);
    require(rails_up(traffic->pair.a) > 0);
    move_until(traffic, way, all_have_grown(traffic->pair.a, &before, least));
    pump_until(counts_agree(&traffic->pair));
}

void require_all_shared(struct traffic *traffic, uint64_t least)
{
    for (enum way way = 0; way < WAYS; way++)
        require_shared(traffic, way, least);
}
