/* Copying a large payload into a ring.
 *
 * Where two cores have no cache in common, as most pairs on an AMD server, each line of the ring
 * must first be taken back from the consumer, and stores that bypass the cache are much faster.
 * Where they have one, those stores are slower. Only the copies can tell: threads move, and a
 * virtual machine does not show its caches. So each ring times both ways. */
#include "ring.h"
#include <weft/kit/copy.h>

#ifdef __x86_64__
#include <x86intrin.h>

#define COPIES_PER_TRIAL 64 /* of these, a few go the way that has been slower */
#define TRIAL_COPIES 2

bool bypassing_may_help(void)
{
    return __builtin_cpu_is("amd");
}

static void copy_past_cache(uint8_t *to, const uint8_t *from, size_t length)
{
    size_t at = -(uintptr_t)to % GRANULE;

    memcpy(to, from, at);
    for (; at + GRANULE <= length; at += GRANULE) {
#pragma GCC unroll 4
        for (size_t part = at; part < at + GRANULE; part += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(to + part), _mm_loadu_si128((const void *)(from + part)));
    }
    memcpy(to + at, from + at, length - at);
    _mm_sfence(); /* a release does not order these stores */
}

/* A copy that was interrupted says little, so a cost rises slowly. */
static void note_cost(uint32_t *cost, uint64_t sample)
{
    if (*cost && sample > 2 * (uint64_t)*cost)
        sample = 2 * (uint64_t)*cost;
    *cost = (uint32_t)(*cost ? (3 * (uint64_t)*cost + sample) / 4 : sample);
}

static void copy_and_time(struct copy_costs *costs, uint8_t *to, const uint8_t *from, size_t length)
{
    /* Bypassing costs the consumer and the memory something too, so it must win clearly. */
    bool is_better = costs->bypassing && costs->bypassing < costs->cached / 4 * 3;
    bool bypasses = is_better != (++costs->copies % COPIES_PER_TRIAL < TRIAL_COPIES);
    uint64_t began = __rdtsc();

    if (bypasses)
        copy_past_cache(to, from, length);
    else
        copy_in_pieces(to, from, length);
    note_cost(bypasses ? &costs->bypassing : &costs->cached, (__rdtsc() - began) * 1024 / length);
}

static void copy_payload(struct peer *peer, uint8_t *to, const uint8_t *from, size_t length)
{
    if (peer->port->shm->bypass == BYPASS_NEVER || length < GRANULE)
        copy_in_pieces(to, from, length);
    else if (peer->port->shm->bypass == BYPASS_ALWAYS)
        copy_past_cache(to, from, length);
    else
        copy_and_time(&peer->costs, to, from, length);
}

#else

bool bypassing_may_help(void)
{
    return false;
}

static void copy_payload(struct peer *peer, uint8_t *to, const uint8_t *from, size_t length)
{
    copy_in_pieces(to, from, length);
}

#endif

int ring_gather(struct weft_link *link, const void *header, size_t header_length,
                const void *payload, size_t payload_length, struct weft_op *ticket)
{
    uint8_t *room = ring_reserve(link, header_length + payload_length);

    if (!room)
        return WEFT_ERR_AGAIN;
    copy_payload(link->state, room + header_length, payload, payload_length);
    memcpy(room, header, header_length);
    return ring_commit(link, header_length + payload_length, ticket);
}
