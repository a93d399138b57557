/* Corners of the core that no kind of hardware changes. */
#include "harness.h"
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weft/hardware.h>

SUITE(core);

/* The key 00..0f and the messages 00..(n-1), from the SipHash paper and its reference vectors. */
TEST(core, the_secret_hash_is_siphash)
{
    uint8_t counting[WEFT_SECRET_SIZE];

    for (size_t i = 0; i < sizeof(counting); i++)
        counting[i] = (uint8_t)i;
    require_eq(weft_secret_hash(counting, counting, 15), 0xa129ca6149be45e5U);
    require_eq(weft_secret_hash(counting, NULL, 0), 0x726fdb47dd0e0e31U);
}

TEST(core, an_endpoint_can_sleep_after_its_only_busy_peer_is_freed)
{
    struct node *a = node_open(NULL), *b = node_open(NULL);
    weft_peer_t peer = node_connect(a, b);
    char byte;

    node_close(b);
    require_ok(weft_recv(a->ep, peer, &byte, 1, 0, 0, 0, &byte));
    await_status(a, &byte, WEFT_ERR_UNREACHABLE);
    require_ok(weft_peer_remove(a->ep, peer));
    require_eq(weft_ep_stats(a->ep)->peers, 0);
    weft_ep_progress(a->ep);
    require_ok(weft_ep_arm(a->ep));
}

TEST(core, the_counters_keep_which_hardware_reached_a_peer_that_has_gone)
{
    struct pair pair = pair_open(NULL, NULL);

    pair_greet(&pair);
    node_close(pair.b);
    await_kind(pair.a, WEFT_EVENT);
    require_eq(weft_ep_stats(pair.a->ep)->hardware[0].peers, 0);
    require_eq(weft_ep_stats(pair.a->ep)->hardware[0].reached, 1);
}

static unsigned interruptions_left;

/* Stands in for a kernel whose tmpfs gives up at any signal. */
__attribute__((visibility("default"))) ssize_t pwrite(int fd, const void *buf, size_t n,
                                                      off_t offset)
{
    if (interruptions_left == 0)
        return syscall(SYS_pwrite64, fd, buf, n, offset);
    interruptions_left--;
    errno = EINTR;
    return -1;
}

static unsigned count_stats_files(void)
{
    unsigned count = 0;
    glob_t descriptors;

    require_eq(glob("/proc/self/fd/*", 0, NULL, &descriptors), 0);
    for (size_t i = 0; i < descriptors.gl_pathc; i++) {
        char target[64] = "";

        if (readlink(descriptors.gl_pathv[i], target, sizeof(target) - 1) > 0)
            count += strstr(target, WEFT_STATS_FILE) != NULL;
    }
    globfree(&descriptors);
    return count;
}

TEST(core, a_signal_while_an_endpoint_opens_does_not_hide_its_counters)
{
    interruptions_left = 2;
    node_open(NULL);
    require_eq(count_stats_files(), 1);
    require_eq(interruptions_left, 0);
}
