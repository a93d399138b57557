/* Many scattered blocks as one operation. */
#include "suite.h"

SUITE(batches);

struct job {
    struct window window;
    uint8_t *local, *source, *target;
    struct weft_block *blocks;
    struct weft_batch batch;
};

/* Blocks of lengths up to `longest`, one in each slot of that size, in another order over there. */
static struct job job_open(const struct pair *pair, uint32_t kind, size_t count, size_t longest)
{
    size_t length = count * longest;
    struct job job = {window_open(pair->b, length, READ_WRITE), test_alloc(length),
                      .blocks = test_alloc(count * sizeof(struct weft_block))};
    job.source = kind == WEFT_READ ? job.window.bytes : job.local;
    job.target = kind == WEFT_READ ? job.local : job.window.bytes;
    pattern_fill(job.source, length, count);
    for (size_t i = 0; i < count; i++)
        job.blocks[i] = (struct weft_block){i * longest, (count - 1 - i) * longest,
                                            longest - i * 7919 % (longest / 2 + 1)};
    job.batch = (struct weft_batch){sizeof(job.batch), kind,      0,      pair->to_b,
                                    new_op(),          job.local, length, job.window.whole,
                                    job.blocks,        count};
    return job;
}

static void require_moved(const struct job *job)
{
    uint8_t *expected = test_alloc(job->batch.length);
    bool reads = job->batch.kind == WEFT_READ;
    for (const struct weft_block *block = job->blocks; block < job->blocks + job->batch.block_count;
         block++)
        memcpy(expected + (reads ? block->local : block->remote),
               job->source + (reads ? block->remote : block->local), block->length);
    require(!memcmp(job->target, expected, job->batch.length));
}

static struct weft_completion run(const struct pair *pair, const struct job *job)
{
    require_ok(weft_post_batch(pair->a->ep, &job->batch));
    struct weft_completion done = await_ok(pair->a, job->batch.context);
    require_moved(job);
    require_eq(done.kind, job->batch.kind);
    return done;
}

TEST(batches, blocks_of_any_size_move_with_one_completion)
{
    static const size_t shapes[][2] = {
        {1, 1}, {9000, 24}, {700, 5000}, {300, 16384}, {3, 3 * MIB + 5}};
    struct pair pair = pair_open(SETTINGS("limits.operations=1"), NULL);
    for (uint32_t kind = WEFT_WRITE; kind <= WEFT_READ; kind++) {
        for (size_t i = 0; i < COUNT(shapes); i++) {
            test_case("kind %u, %zu blocks of %zu", kind, shapes[i][0], shapes[i][1]);
            struct job job = job_open(&pair, kind, shapes[i][0], shapes[i][1]);
            uint64_t length = 0;
            for (size_t block = 0; block < shapes[i][0]; block++)
                length += job.blocks[block].length;
            require_eq(run(&pair, &job).length, length);
        }
    }
    require_quiet(&pair);
    require_eq(weft_ep_stats(pair.a->ep)->operations, 0);
}

static uint64_t pieces(struct node *node)
{
    const struct weft_stats *stats = weft_ep_stats(node->ep);
    uint64_t count = 0;
    for (unsigned i = 0; i < stats->route_count; i++)
        count += stats->routes[i].operations;
    return count;
}

TEST(batches, neighbours_merge_and_small_blocks_share_packets)
{
    struct pair pair = pair_open(NULL, NULL);
    struct job job = job_open(&pair, WEFT_READ, 1000, 64);
    run(&pair, &job);
    require(pieces(pair.a) <= 100);
    require(route_count(pair.a, "read_blocks") > 0);

    uint64_t before = pieces(pair.a);
    for (size_t i = 0; i < 1000; i++)
        job.blocks[i] = (struct weft_block){i * 64, i * 64, 64};
    run(&pair, &job);
    require_eq(pieces(pair.a) - before, 1);
}

TEST(batches, a_peer_without_the_module_gets_ordinary_operations)
{
    struct pair pair =
        pair_open(NULL, SETTINGS("weft.protocols=proto_eager, proto_longcts, proto_emul"));
    for (uint32_t kind = WEFT_WRITE; kind <= WEFT_READ; kind++) {
        struct job job = job_open(&pair, kind, 1000, 64);
        run(&pair, &job);
    }
    require_eq(route_count(pair.a, "read_blocks") + route_count(pair.a, "write_blocks"), 0);
    require_eq(log_count(pair.a, "only 4 to a packet"), 1);
}

TEST(batches, the_notice_and_a_fenced_message_follow_the_last_block)
{
    struct pair pair = pair_open(NULL, NULL);
    for (int fenced = 0; fenced < 2; fenced++) {
        struct job job = job_open(&pair, WEFT_WRITE, 1500, 16384);
        job.batch.flags = fenced ? 0 : WEFT_TAGGED | WEFT_DATA;
        job.batch.tag = 5;
        job.batch.data = 77;
        op_t notice = start_recv(pair.b, pair.to_a, NULL, 0, 5, WEFT_TAGGED);
        require_ok(weft_post_batch(pair.a->ep, &job.batch));
        if (fenced)
            start_send(pair.a, pair.to_b, NULL, 0, 5, WEFT_TAGGED | WEFT_FENCE | WEFT_INJECT);
        require_eq(await_ok(pair.b, notice).data, fenced ? 0 : 77);
        require_moved(&job);
        await_ok(pair.a, job.batch.context);
    }
}

TEST(batches, after_a_cancel_nothing_is_touched)
{
    struct pair pair = pair_open(NULL, NULL);
    pair_greet(&pair);
    for (uint32_t kind = WEFT_WRITE; kind <= WEFT_READ; kind++) {
        struct job job = job_open(&pair, kind, 3000, 16384);
        job.batch.flags = WEFT_TAGGED;
        require_ok(weft_post_batch(pair.a->ep, &job.batch));
        require_ok(weft_cancel(pair.a->ep, job.batch.context));
        await_status(pair.a, job.batch.context, WEFT_ERR_CANCELED);
        memset(job.target, 0, job.batch.length);
        require_quiet(&pair);
        require(all_zero(job.target, job.batch.length));
        require_eq(weft_ep_stats(pair.b->ep)->waiting_messages, 0);
        require_status(weft_cancel(pair.a->ep, job.batch.context), WEFT_ERR_NOT_FOUND);
    }
    exchange(&pair, 8);
}

TEST(batches, a_failure_is_told_once)
{
    struct pair pair = pair_open(NULL, NULL);
    for (size_t longest = 64; longest <= 16384; longest *= 256) {
        struct job job = job_open(&pair, WEFT_READ, 600, longest);
        window_close(&job.window);
        require_ok(weft_post_batch(pair.a->ep, &job.batch));
        await_status(pair.a, job.batch.context, WEFT_ERR_ACCESS);
        require_quiet(&pair);
    }
}

TEST(batches, removing_the_peer_or_closing_ends_it_once)
{
    for (int closes = 0; closes < 2; closes++) {
        struct pair pair = pair_open(SETTINGS("peer.drain_timeout=0"), NULL);
        pair_greet(&pair);
        struct job job = job_open(&pair, WEFT_READ, 3000, 16384);
        require_ok(weft_post_batch(pair.a->ep, &job.batch));
        if (closes)
            node_close_ep(pair.a);
        else
            require_ok(weft_peer_remove(pair.a->ep, pair.to_b));
        await_status(pair.a, job.batch.context, WEFT_ERR_CANCELED);
        settle();
        for (size_t i = 0, seen = 0; i < pair.a->completion_count; i++)
            require((seen += pair.a->completions[i].kind == WEFT_READ) <= 1);
    }
}

TEST(batches, bad_ones_are_refused)
{
    struct pair pair = pair_open(NULL, NULL);
    struct job job = job_open(&pair, WEFT_READ, 2, 8);
    job.blocks[1] = (struct weft_block){9, 0, 8};
    require_status(weft_post_batch(pair.a->ep, &job.batch), WEFT_ERR_INVALID);
    require_text(weft_last_error(), "block 1, of 8 bytes at offset 9, lies outside the 16 bytes");
    job.blocks[1] = (struct weft_block){0, UINT64_MAX, 2};
    require_status(weft_post_batch(pair.a->ep, &job.batch), WEFT_ERR_INVALID);
    require_text(weft_last_error(), "remote range");
    require_status(weft_post_batch(pair.a->ep, NULL), WEFT_ERR_INVALID);
    job.batch.block_count = 0;
    require_eq(run(&pair, &job).length, 0);
    job.batch.kind = WEFT_SEND;
    require_status(weft_post_batch(pair.a->ep, &job.batch), WEFT_ERR_INVALID);
}
