/* Hints, opening and closing, addresses. */
#include "site.h"
#include <stdlib.h>

SUITE(setup);

TEST(setup, the_library_is_the_one_meant)
{
    const char *major = getenv("EXPECTED_LIBFABRIC_MAJOR");

    require_eq(FI_MAJOR(fi_version()), major ? strtoul(major, NULL, 10) : FI_MAJOR_VERSION);
}

static struct fi_info *answer(struct fi_info *hints)
{
    struct fi_info *info = NULL;
    int result = get_info(hints, &info);

    require(result == 0 || result == -FI_ENODATA);
    fi_freeinfo(hints);
    return info;
}

TEST(setup, loose_hints_get_everything_that_works)
{
    struct fi_info *info = answer(hints_for("weft"));
    uint64_t wanted = ALL_TRANSFERS | FI_DIRECTED_RECV | FI_SOURCE | FI_MULTI_RECV;

    require(info && !info->next);
    require_eq(info->caps & wanted, wanted);
    require_eq(info->mode, 0);
    require_eq(info->domain_attr->mr_mode, FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ALLOCATED);
    require_eq(info->domain_attr->threading, FI_THREAD_SAFE);
    fi_freeinfo(info);
}

TEST(setup, messages_need_no_memory_mode)
{
    struct fi_info *hints = hints_for("weft");

    hints->domain_attr->mr_mode = 0;
    struct fi_info *info = answer(hints);
    require_eq(info->caps & ALL_TRANSFERS, FI_MSG | FI_TAGGED);
    require_eq(info->domain_attr->mr_mode, 0);
    fi_freeinfo(info);
}

#define REFUSED(change)                                                                            \
    do {                                                                                           \
        struct fi_info *hints = hints_for("weft");                                                 \
        hints->caps = ALL_TRANSFERS;                                                               \
        hints->change;                                                                             \
        require(!answer(hints), #change);                                                          \
    } while (0)

TEST(setup, what_does_not_work_is_not_offered)
{
    REFUSED(caps |= FI_HMEM);
    REFUSED(caps |= FI_TRIGGER);
    REFUSED(addr_format = FI_SOCKADDR_IN);
    REFUSED(ep_attr->type = FI_EP_MSG);
    REFUSED(ep_attr->type = FI_EP_DGRAM);
    REFUSED(ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT);
    REFUSED(tx_attr->msg_order = FI_ORDER_WAW);
    REFUSED(tx_attr->inject_size = WEFT_MAX_INJECT + 1);
    REFUSED(tx_attr->op_flags = FI_COMMIT_COMPLETE);
    REFUSED(rx_attr->iov_limit = WEFT_MAX_IOV + 1);
    REFUSED(domain_attr->cq_data_size = 9);
}

static struct fi_info *resolved(const char *node, const char *service, uint64_t flags)
{
    struct fi_info *hints = hints_for("weft"), *info = NULL;

    fi_freeinfo(answer(hints_for("weft")));
    int result = fi_getinfo(fi_version(), node, service, flags | FI_NUMERICHOST, hints, &info);
    require(result == 0 || result == -FI_ENODATA);
    fi_freeinfo(hints);
    return info;
}

SITES_TEST(setup, a_node_is_resolved_or_refused)
{
    require(!resolved("not a host", NULL, 0));
    require(!resolved("127.0.0.1", "not a port", 0));
    require(!resolved("203.0.113.77", NULL, FI_SOURCE));
    require(!resolved("weft:00", NULL, 0));

    a = site_open((struct plan){0});
    require(a->info->src_addr && a->info->src_addrlen == 64 && !a->info->dest_addr);
    struct fi_info *info = resolved("127.0.0.1", "9228", 0);
    capture_errors();
    require_eq(fi_av_insert(a->av, info->dest_addr, 1, NULL, 0, NULL), 0);
    require_text(captured_errors(), "fi_getname()");
    fi_freeinfo(info);

    char text[WEFT_MAX_ADDRESS_TEXT];
    info = resolved(fi_av_straddr(a->av, a->name, text, &(size_t){sizeof text}), NULL, 0);
    require(info->dest_addrlen == 64 && memcmp(info->dest_addr, a->name, 64) == 0);
    fi_freeinfo(info);
}

SITES_TEST(setup, a_source_node_chooses_the_interface)
{
    const uint8_t loopback[] = {127, 0, 0, 1};

    setenv("WEFT_SET", "weft.hardware=hw_tcp", 1);
    a = site_open((struct plan){.source = "127.0.0.1"});
    require(memmem(a->name, a->name_length, loopback, sizeof loopback));
    require(memmem(a->info->src_addr, a->info->src_addrlen, "lo", sizeof "lo"));
}

static const char *domain_failure(void)
{
    struct fi_info *info = answer(hints_for("weft"));
    struct fid_fabric *fabric;
    struct fid_domain *domain;

    require_done(fi_fabric(info->fabric_attr, &fabric, NULL));
    capture_errors();
    int result = fi_domain(fabric, info, &domain, NULL);
    const char *text = captured_errors();
    require_code(result, -FI_EINVAL);
    require_done(fi_close(&fabric->fid));
    fi_freeinfo(info);
    return text;
}

TEST(setup, a_bad_configuration_is_told_in_full)
{
    struct weft_context *context;

    configure("route.eager.priorty=3");
    const char *told = domain_failure();
    require_status(weft_context_open(NULL, &context), WEFT_ERR_CONFIG);
    require_text(told, weft_last_error());
}

TEST(setup, a_bad_efa_variable_is_named)
{
    setenv("FI_EFA_RUNT_SIZE", "-4", 1);
    require_text(domain_failure(), "FI_EFA_RUNT_SIZE is \"-4\"");
    unsetenv("FI_EFA_RUNT_SIZE");
    setenv("FI_EFA_USE_DEVICE_RDMA", "maybe", 1);
    require_text(domain_failure(), "FI_EFA_USE_DEVICE_RDMA is \"maybe\"");
}

SITES_TEST(setup, objects_in_use_do_not_close)
{
    a = site_open((struct plan){.counters = true, .events = true});
    struct fid *busy[] = {&a->cq->fid, &a->av->fid,     &a->sent->fid,
                          &a->eq->fid, &a->domain->fid, &a->fabric->fid};
    for (size_t i = 0; i < COUNT(busy); i++)
        require_code(fi_close(busy[i]), -FI_EBUSY);
}

SITES_TEST(setup, an_endpoint_works_only_once_enabled)
{
    struct fid_ep *ep;
    char byte;

    a = site_open((struct plan){0});
    require_done(fi_endpoint(a->domain, a->info, &ep, NULL));
    require_code(fi_recv(ep, &byte, 1, NULL, FI_ADDR_UNSPEC, NULL), -FI_EOPBADSTATE);
    require_code(fi_inject(ep, "x", 1, 0), -FI_EOPBADSTATE);
    require_code(fi_enable(ep), -FI_ENOAV);
    require_done(fi_ep_bind(ep, &a->av->fid, 0));
    require_code(fi_enable(ep), -FI_ENOCQ);
    require_done(fi_close(&ep->fid));
    require_code(fi_ep_bind(a->ep, &a->cq->fid, FI_RECV), -FI_EOPBADSTATE);
}

TEST(setup, closing_leaves_no_descriptor)
{
    fi_freeinfo(answer(hints_for("weft")));
    size_t before = descriptor_count();
    struct plan plan = {.wait = FI_WAIT_FD, .counters = true, .events = true};

    sites_open(plan, plan);
    pass_message(a, b, 8);
    sites_close();
    require_eq(descriptor_count(), before);
}

SITES_TEST(setup, addresses_have_one_length)
{
    const char *settings[] = {"weft.hardware=hw_shm", "weft.hardware=hw_tcp", ""};
    char text[WEFT_MAX_ADDRESS_TEXT];
    struct weft_address parsed;

    for (size_t i = 0; i < COUNT(settings); i++) {
        configure(settings[i]);
        a = site_open((struct plan){0});
        size_t size = 8;
        require_code(fi_getname(&a->ep->fid, text, &size), -FI_ETOOSMALL);
        require(size == 64 && a->name_length == 64);
        size = sizeof text;
        require_ok(weft_address_parse(fi_av_straddr(a->av, a->name, text, &size), &parsed));
        require(memcmp(parsed.bytes, a->name, parsed.length) == 0);
    }
}

SITES_TEST(setup, a_table_gives_the_lowest_free_index)
{
    enum {
        MANY = 1000
    };
    uint8_t(*names)[64] = test_alloc(MANY * sizeof *names), found[64];
    fi_addr_t index, gone[] = {700, 5};
    size_t size = sizeof found;

    a = site_open((struct plan){.av_type = FI_AV_TABLE});
    for (uint32_t i = 0; i < MANY; i++) {
        memcpy(names[i], a->name, sizeof *names);
        memcpy(names[i], &i, sizeof i);
    }
    require_eq(fi_av_insert(a->av, names, MANY, NULL, 0, NULL), MANY);
    require_done(fi_av_remove(a->av, gone, COUNT(gone), 0));
    require_code(fi_av_remove(a->av, gone, 1, 0), -FI_EINVAL);
    require_code(fi_av_lookup(a->av, 5, found, &size), -FI_EINVAL);
    require_code(fi_inject(a->ep, "x", 1, 5), -FI_EINVAL);
    require_eq(fi_av_insert(a->av, names[700], 1, &index, 0, NULL), 1);
    require_eq(index, 5);

    /* One that is there already keeps its index, until it is removed as often. */
    require_eq(fi_av_insert(a->av, names[999], 1, &index, 0, NULL), 1);
    require_eq(index, 999);
    require_done(fi_av_remove(a->av, &index, 1, 0));
    require_done(fi_av_lookup(a->av, 999, found, &size));
    require(size == 64 && memcmp(found, names[999], size) == 0);
}

SITES_TEST(setup, a_bad_address_fails_alone)
{
    uint8_t names[3][64] = {0};
    fi_addr_t indexes[3];
    int errors[3];

    a = site_open((struct plan){.av_type = FI_AV_MAP});
    memset(names[1], 0xff, sizeof *names);
    memcpy(names[2], a->name, sizeof *names);
    require_eq(fi_av_insert(a->av, names, 3, indexes, FI_SYNC_ERR, errors), 1);
    require(indexes[0] == FI_ADDR_NOTAVAIL && indexes[1] == FI_ADDR_NOTAVAIL);
    require(errors[0] == FI_EINVAL && errors[1] == FI_EINVAL && errors[2] == 0);
    a->peer = indexes[2];
    posted(fi_inject(a->ep, "x", 1, a->peer));
    posted(fi_recv(a->ep, names, 1, NULL, FI_ADDR_UNSPEC, names));
    require_eq(expect_entry(a, names).fi.len, 1);
}

SITES_TEST(setup, a_reused_index_leads_to_the_new_peer)
{
    sites_open((struct plan){0}, (struct plan){0});
    pass_message(a, b, 8);
    struct site *c = site_open((struct plan){0});
    require_done(fi_av_remove(a->av, &a->peer, 1, 0));
    require_eq(site_insert(a, c), a->peer);
    pass_message(a, c, 9);
}

SITES_TEST(setup, endpoints_share_a_domain_and_a_queue)
{
    char got[2] = "";

    sites_open((struct plan){0}, (struct plan){0});
    struct site *b2 = site_open((struct plan){.beside = b});
    b2->peer = b->peer;
    pass_message(b2, a, 100 * KIB);
    posted(fi_recv(b->ep, &got[0], 1, NULL, FI_ADDR_UNSPEC, &got[0]));
    posted(fi_recv(b2->ep, &got[1], 1, NULL, FI_ADDR_UNSPEC, &got[1]));
    fi_addr_t to_b2 = site_insert(a, b2);
    posted(fi_inject(a->ep, "2", 1, to_b2));
    expect_entry(b, &got[1]);

    posted(fi_recv(b2->ep, &got[1], 1, NULL, FI_ADDR_UNSPEC, &got[1]));
    site_close(b2); /* its receive goes without an entry */
    posted(fi_inject(a->ep, "1", 1, a->peer));
    expect_entry(b, &got[0]);
    require(got[0] == '1' && got[1] == '2');
}
