/* Many processes of an ordinary user that all meet at once. WEFT_TEST_CROWD sets how many. */
#include "support.h"

#include <sys/mman.h>

SUITE(crowds);

#define MOST_PROCESSES 1024
#define SPARE_DESCRIPTORS 64 /* beside one for each peer */

static const size_t sizes[] = {8, 3 * KIB, 30 * KIB};
static unsigned processes = 32, messages = 6; /* to each peer, of each size */

struct crowd {
    struct weft_address addresses[MOST_PROCESSES];
    atomic_uint joined, ready, done, measured;
    size_t proportional_kib[MOST_PROCESSES], space[MOST_PROCESSES];
};

static void wait_for_all(struct node *node, atomic_uint *count)
{
    uint64_t deadline_ms = now_ms() + 4 * PATIENCE_MS;

    for (++*count; *count < processes; weft_ep_wait(node->ep, processes))
        require(now_ms() < deadline_ms);
}

static size_t proportional_kib(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    char line[128] = "";

    require(file);
    while (strncmp(line, "Pss:", 4) != 0)
        require(fgets(line, sizeof(line), file));
    fclose(file);
    return strtoul(line + 4, NULL, 10);
}

static void trade(struct node *node, const weft_peer_t *peers, unsigned me, size_t length)
{
    uint8_t *source = pattern_alloc(length, me), *target = test_alloc(length);

    for (unsigned step = 1; step < processes; step++) {
        unsigned from = (me + processes - step) % processes;
        size_t wanted = node->completion_count + 2 * messages;

        for (unsigned i = 0; i < messages; i++) {
            start_recv(node, peers[from], target, length, length, WEFT_TAGGED);
            start_send(node, peers[(me + step) % processes], source, length, length, WEFT_TAGGED);
        }
        while (node->completion_count < wanted)
            require(weft_ep_wait(node->ep, PATIENCE_MS) > 0);
        require_pattern(target, length, from);
    }
}

static void member(struct child *parent, void *arg)
{
    require(close_range(3, parent->fd - 1, 0) == 0); /* the parent's lines to other members */

    struct crowd *crowd = arg;
    struct node *owner = node_open(SETTINGS("wait.spin=0us"));
    size_t space = address_space();

    become_ordinary(processes < 512 ? processes + SPARE_DESCRIPTORS : 1024);

    struct node *node = node_open_beside(owner);
    unsigned me = crowd->joined++, seed = me;
    weft_peer_t peers[MOST_PROCESSES] = {0};

    crowd->addresses[me] = node->address;
    wait_for_all(node, &crowd->ready);
    usleep(rand_r(&seed) % 20000);
    for (unsigned i = 0; i < processes; i++) {
        require_ok(weft_peer_insert(node->ep, &crowd->addresses[i], NULL, &peers[i]));
        start_send(node, peers[i], &me, sizeof(me), 0, WEFT_INJECT);
    }
    for (size_t i = 0; i < COUNT(sizes); i++)
        trade(node, peers, me, sizes[i]);
    for (unsigned i = 0, sender; i < processes; i++) {
        await_ok(node, start_recv(node, peers[i], &sender, sizeof(sender), 0, 0));
        require_eq(sender, i);
    }
    for (size_t i = 0; i < node->completion_count; i++)
        require_ok(node->completions[i].status);
    wait_for_all(node, &crowd->done);
    space = (address_space() - space) / processes;
    require(space < MIB || under_sanitizer(), "%zu bytes of address space for each peer", space);
    crowd->space[me] = space;
    crowd->proportional_kib[me] = proportional_kib();
    wait_for_all(node, &crowd->measured);
}

TEST(crowds, all_reach_each_other_in_little_memory)
{
    struct crowd *crowd =
        mmap(NULL, sizeof(*crowd), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct child members[MOST_PROCESSES];
    size_t most_kib = 0;
    const char *wanted = getenv("WEFT_TEST_CROWD");

    if (wanted) {
        processes = strtoul(wanted, NULL, 10);
        messages = 1;
    }
    require(crowd != MAP_FAILED && processes > 1 && processes <= MOST_PROCESSES);
    for (unsigned i = 0; i < processes; i++)
        members[i] = child_start(member, crowd);
    for (unsigned i = 0; i < processes; i++) {
        char byte;

        require(read(members[i].fd, &byte, 1) <= 0); /* sleeps, so as to leave the cores free */
        child_join(&members[i]);
        if (crowd->proportional_kib[i] > most_kib)
            most_kib = crowd->proportional_kib[i];
    }
    cr_log_info(
        "the largest proportional set size is %zu KiB; a peer takes %zu KiB of address space",
        most_kib, crowd->space[0] / KIB);
    require(under_sanitizer() || wanted || most_kib < 4 * KIB, "%zu KiB", most_kib);
}
