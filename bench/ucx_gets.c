/* Prints the GB/s of a loop of UCX gets of 10,000 scattered blocks, for bench/python.py. */
#include "bench.h"
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#define BLOCKS 10000
#define BLOCK 16384
#define ROUNDS 5

static struct {
    atomic_bool ready, done;
    uint64_t address;
    char worker[8192], key[1024];
} * owner;

static void check(ucs_status_t status)
{
    if (status < 0)
        errx(1, "UCX: %s", ucs_status_string(status));
}

static void publish(char *to, size_t room, const void *bytes, size_t length)
{
    if (length > room)
        errx(1, "UCX's address or key is too long");
    memcpy(to, bytes, length);
}

static void serve(ucp_context_h context, ucp_worker_h worker, ucp_mem_h memory, void *start)
{
    ucp_address_t *address;
    void *key;
    size_t length;

    check(ucp_worker_get_address(worker, &address, &length));
    publish(owner->worker, sizeof(owner->worker), address, length);
    check(ucp_rkey_pack(context, memory, &key, &length));
    publish(owner->key, sizeof(owner->key), key, length);
    owner->address = (uintptr_t)start;
    owner->ready = true;
    while (!owner->done)
        ucp_worker_progress(worker);
}

static double get_blocks(ucp_worker_h worker, ucp_ep_h ep, ucp_rkey_h key, char *start)
{
    static void *requests[BLOCKS];
    ucp_request_param_t none = {0};
    double began_ns = now_ns();

    for (size_t i = 0; i < BLOCKS; i++)
        requests[i] = ucp_get_nbx(ep, start + i * BLOCK, BLOCK,
                                  owner->address + i * 7919 % BLOCKS * BLOCK, key, &none);
    for (size_t i = 0; i < BLOCKS; i++) {
        check(UCS_PTR_STATUS(requests[i]));
        if (!requests[i])
            continue;
        while (ucp_request_check_status(requests[i]) == UCS_INPROGRESS)
            ucp_worker_progress(worker);
        check(ucp_request_check_status(requests[i]));
        ucp_request_free(requests[i]);
    }
    return (double)BLOCKS * BLOCK / (now_ns() - began_ns);
}

static void fetch(ucp_worker_h worker, char *start)
{
    ucp_ep_params_t to_owner = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                .address = (ucp_address_t *)owner->worker};
    double best = 0;
    ucp_rkey_h key;
    ucp_ep_h ep;

    while (!owner->ready)
        usleep(1000);
    check(ucp_ep_create(worker, &to_owner, &ep));
    check(ucp_ep_rkey_unpack(ep, owner->key, &key));
    for (int round = 0; round < ROUNDS; round++) {
        double rate = get_blocks(worker, ep, key, start);

        best = rate > best ? rate : best;
    }
    if (start[(size_t)BLOCKS * BLOCK - 1] != 1)
        errx(1, "the data did not arrive");
    printf("%.3f\n", best);
    owner->done = true;
    wait(NULL);
}

int main(void)
{
    owner = map_memory(sizeof(*owner), MAP_SHARED);

    bool serves = fork() == 0;
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_RMA};
    ucp_mem_map_params_t range = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                  .length = (size_t)BLOCKS * BLOCK};
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_mem_h memory;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(60);
    take_core(serves);
    range.address = memset(map_memory(range.length, MAP_PRIVATE), serves, range.length);
    check(ucp_init(&params, NULL, &context));
    check(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker));
    check(ucp_mem_map(context, &range, &memory));
    if (serves)
        serve(context, worker, memory, range.address);
    else
        fetch(worker, range.address);
    return 0;
}
