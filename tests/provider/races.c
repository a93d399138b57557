/* Threads that open, bind, use and close objects of one FI_THREAD_SAFE domain, for ThreadSanitizer,
 * under which Criterion cannot run. */
#include <err.h>
#include <limits.h>
#include <pthread.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define THREADS 6
#define LIVES 4 /* of a thread's endpoint */
#define ROUNDS 40
#define PATIENCE_MS 60000

#define require(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))
#define CLOSE(handle) require(fi_close(&(handle)->fid) == 0)

static struct fi_info *info;
static struct fid_domain *domain;
static struct fid_av *av;

/* What half of the threads share. Every thread sends through the hub, and writes to it. */
static struct fid_cntr *receives;
static struct {
    struct fid_ep *ep;
    struct fid_cq *cq;
    uint8_t name[64];
} hub;

struct worker {
    pthread_t thread;
    bool shares;
    struct fid_cq *cq;
    struct fid_ep *ep;
    uint8_t name[64];
    uint64_t word; /* which it writes by way of the hub */
};

static struct fid_cq *open_queue(void)
{
    struct fid_cq *cq;

    require(fi_cq_open(domain, &(struct fi_cq_attr){.wait_obj = FI_WAIT_UNSPEC}, &cq, NULL) == 0);
    return cq;
}

static struct fid_cntr *open_counter(void)
{
    struct fi_cntr_attr attr = {.wait_obj = FI_WAIT_UNSPEC};
    struct fid_cntr *counter;

    require(fi_cntr_open(domain, &attr, &counter, NULL) == 0);
    return counter;
}

static struct fid_ep *open_endpoint(uint64_t caps, struct fid_cq *cq, struct fid_cntr *counter,
                                    uint8_t name[64])
{
    struct fi_info own = *info;
    struct fid_ep *ep;

    own.caps = FI_MSG | FI_RMA | caps;
    require(fi_endpoint(domain, &own, &ep, NULL) == 0 && fi_ep_bind(ep, &av->fid, 0) == 0);
    require(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV) == 0);
    require(!counter || fi_ep_bind(ep, &counter->fid, FI_RECV) == 0);
    require(fi_enable(ep) == 0 && fi_getname(&ep->fid, name, &(size_t){64}) == 0);
    return ep;
}

static fi_addr_t insert(const uint8_t name[64])
{
    fi_addr_t index;

    require(fi_av_insert(av, name, 1, &index, 0, NULL) == 1);
    return index;
}

static void await_entry(struct fid_cq *cq)
{
    struct fi_cq_entry entry;

    require(fi_cq_sread(cq, &entry, 1, NULL, PATIENCE_MS) == 1);
}

static void live_once(struct worker *worker)
{
    struct fid_cntr *written = open_counter();
    struct fid_mr *mr;

    worker->cq = open_queue();
    worker->ep = open_endpoint(0, worker->cq, worker->shares ? receives : NULL, worker->name);
    fi_addr_t peers[] = {insert(worker->name), insert(hub.name)};
    require(fi_mr_reg(domain, &worker->word, 8, FI_REMOTE_WRITE, 0, 0, 0, &mr, NULL) == 0);
    require(fi_mr_bind(mr, &written->fid, FI_REMOTE_WRITE) == 0);

    for (uint64_t round = 1; round <= ROUNDS; round++) {
        struct fi_msg message = {&(struct iovec){&round, 8}, NULL, 1, peers[0]};
        uint64_t got;

        require(fi_recv(worker->ep, &got, 8, NULL, FI_ADDR_UNSPEC, NULL) == 0);
        require(fi_sendmsg(hub.ep, &message, FI_INJECT) == 0);
        if (round % 16 == 0)
            usleep(3000); /* the progress thread takes over */
        await_entry(worker->cq);
        require(fi_write(worker->ep, &got, 8, NULL, peers[1], (uintptr_t)&worker->word,
                         fi_mr_key(mr), NULL) == 0);
        await_entry(worker->cq);
        require(fi_cntr_wait(written, round, PATIENCE_MS) == 0 && worker->word == round);
    }
    require(fi_av_remove(av, peers, 2, 0) == 0);
    CLOSE(mr);
    CLOSE(written);
    CLOSE(worker->ep);
    CLOSE(worker->cq);
}

static void *work(void *worker)
{
    for (int life = 0; life < LIVES; life++)
        live_once(worker);
    return NULL;
}

static void run(const char *hardware)
{
    struct worker workers[THREADS] = {0};
    struct fid_fabric *fabric;
    char settings[64];

    snprintf(settings, sizeof settings, "hw_tcp.interface=lo;weft.hardware=%s", hardware);
    setenv("WEFT_SET", settings, 1);
    require(fi_fabric(info->fabric_attr, &fabric, NULL) == 0);
    require(fi_domain(fabric, info, &domain, NULL) == 0);
    require(fi_av_open(domain, &(struct fi_av_attr){0}, &av, NULL) == 0);
    receives = open_counter();
    hub.cq = open_queue();
    hub.ep = open_endpoint(FI_RMA_EVENT | FI_SOURCE, hub.cq, NULL, hub.name);

    for (int i = 0; i < THREADS; i++) {
        workers[i].shares = i % 2;
        require(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    for (int i = 0; i < THREADS * LIVES * ROUNDS; i++)
        await_entry(hub.cq);
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    require(fi_cntr_read(receives) == (uint64_t)THREADS / 2 * LIVES * ROUNDS);

    CLOSE(hub.ep);
    CLOSE(hub.cq);
    CLOSE(receives);
    CLOSE(av);
    CLOSE(domain);
    CLOSE(fabric);
    printf("%s: threads of one domain\n", hardware);
}

int main(void)
{
    const char *build = getenv("top_builddir");
    char directory[PATH_MAX];

    snprintf(directory, sizeof directory, "%s/provider/.libs", build ? build : ".");
    setenv("FI_PROVIDER_PATH", directory, 1);
    setenv("FI_PROVIDER", "weft", 1);
    struct fi_info *hints = fi_allocinfo();
    hints->caps = FI_MSG | FI_RMA | FI_RMA_EVENT;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
    require(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info) == 0);
    run("hw_shm");
    run("hw_tcp");
    fi_freeinfo(hints);
    fi_freeinfo(info);
    return 0;
}
