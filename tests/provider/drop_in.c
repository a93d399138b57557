/* On the software EFA device: the provider beside libfabric's own, and the FI_EFA_* variables. */
#include "../efasim/fabric.h"
#include "site.h"
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void choose_efa(void)
{
    configure("weft.hardware=hw_efa");
    setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 1);
    setenv("FI_EFA_USE_HUGE_PAGE", "0", 1);
    setenv("FI_EFA_IFACE", plug("max_sq_wr=64,max_rq_wr=192"), 1);
}

TestSuite(drop_in, .init = choose_efa, .timeout = 180);

static void open_mixed(void)
{
    setenv("FI_EFA_USE_DEVICE_RDMA", "1", 1);
    sites_open((struct plan){.transmit_flags = FI_DELIVERY_COMPLETE},
               (struct plan){.transmit_flags = FI_DELIVERY_COMPLETE, .provider = "efa"});
    require(a->name_length == 32 && b->name_length == 32);
}

SITES_TEST(drop_in, messages_pass_between_weft_and_efa)
{
    open_mixed();
    for (size_t length = 0; length < 4 * MIB; length = 5 * length + 1) {
        test_case("%zu bytes", length);
        pass_message(b, a, length);
        pass_message(a, b, length);
    }
}

static void add_atomically(struct site *from, struct exposed far)
{
    uint64_t *target = far.bytes, five = 5, old;

    *target = 30;
    posted(fi_fetch_atomic(from->ep, &five, 1, NULL, &old, NULL, from->peer, far.address, far.key,
                           FI_UINT64, FI_SUM, from));
    expect_entry(from, from);
    require(old == 30 && *target == 35);
}

SITES_TEST(drop_in, weft_and_efa_reach_each_others_memory)
{
    open_mixed();
    struct exposed at_a = expose(a, 2 * MIB), at_b = expose(b, 2 * MIB);
    for (size_t length = 1; length <= 2 * MIB; length *= 8) {
        test_case("%zu bytes", length);
        write_and_read_back(a, at_b, length);
        write_and_read_back(b, at_a, length);
    }
    add_atomically(a, at_b);
    add_atomically(b, at_a);
}

/* The line that WEFT_STATS gets from a site that sends, writes and reads so many bytes. */
static const char *counters_after(size_t length)
{
    char directory[] = "/tmp/weft-drop-in-XXXXXX", pattern[64], *line = test_alloc(8 * KIB);
    glob_t files;

    require(mkdtemp(directory));
    setenv("WEFT_STATS", directory, 1);
    sites_open((struct plan){.transmit_flags = FI_DELIVERY_COMPLETE}, (struct plan){0});
    pass_message(a, b, 1);
    pass_message(b, a, length); /* runt does not carry what needs delivery confirmed */
    write_and_read_back(a, expose(b, length), length);
    sites_close();

    snprintf(pattern, sizeof pattern, "%s/*", directory);
    require(glob(pattern, 0, NULL, &files) == 0 && files.gl_pathc == 2);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        FILE *file = fopen(files.gl_pathv[i], "r");
        require(file && fgets(line + strlen(line), 4 * KIB, file));
        fclose(file);
        unlink(files.gl_pathv[i]);
    }
    globfree(&files);
    rmdir(directory);
    return line;
}

static void require_route(const char *counters, const char *route)
{
    char field[64];

    snprintf(field, sizeof field, "\"%s\": 1", route);
    require_text(counters, field);
}

TEST(drop_in, the_thresholds_move_the_routes)
{
    setenv("FI_EFA_RUNT_SIZE", "0", 1);
    require_route(counters_after(40000), "medium");
    setenv("FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE", "20000", 1);
    require_route(counters_after(40000), "longcts");
    setenv("FI_EFA_INTER_MIN_READ_MESSAGE_SIZE", "0x8000", 1);
    require_route(counters_after(40000), "longread");
    setenv("FI_EFA_RUNT_SIZE", "16384", 1);
    require_route(counters_after(40000), "runt");

    configure("weft.hardware=hw_efa;route.write_direct.enabled=no");
    require_route(counters_after(40000), "write_longcts");
    setenv("FI_EFA_INTER_MIN_READ_WRITE_SIZE", "30000", 1);
    require_route(counters_after(40000), "write_longread");
}

TEST(drop_in, device_rdma_turns_off_unless_a_setting_says_otherwise)
{
    const char *counters = counters_after(2 * MIB);
    require_route(counters, "longread");
    require_route(counters, "read_direct");

    setenv("FI_EFA_USE_DEVICE_RDMA", "0", 1);
    counters = counters_after(2 * MIB);
    require_route(counters, "longcts");
    require_route(counters, "write_longcts");
    require_route(counters, "read_longcts");

    configure("weft.hardware=hw_efa;route.longread.enabled=yes");
    require_route(counters_after(2 * MIB), "longread");
}

TEST(drop_in, shared_memory_turns_off)
{
    configure("");
    require(!strstr(counters_after(8), "hw_shm"));
    setenv("FI_EFA_ENABLE_SHM_TRANSFER", "1", 1);
    require_text(counters_after(8), "hw_shm");
}

TEST(drop_in, any_interface_of_the_list_will_do)
{
    char list[128];

    snprintf(list, sizeof list, "other,%s", plug("rdma_read=no,rdma_write=no"));
    setenv("FI_EFA_IFACE", list, 1);
    require_route(counters_after(2 * MIB), "read_longcts");
}
