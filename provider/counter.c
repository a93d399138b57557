/* Counters. The sink adds to them; reading one makes progress. */
#include "endpoint.h"

static uint64_t look(struct counter *counter, const uint64_t *value)
{
    ward_lock(&counter->watch.ward);
    watch_progress(&counter->watch);
    counter->seen = counter->successes + counter->errors;
    if (value == &counter->errors)
        counter->errors_known = counter->errors;
    uint64_t result = *value;
    ward_unlock(&counter->watch.ward);
    return result;
}

static uint64_t read_successes(struct fid_cntr *handle)
{
    return look(OBJECT(counter, handle), &OBJECT(counter, handle)->successes);
}

static uint64_t read_errors(struct fid_cntr *handle)
{
    return look(OBJECT(counter, handle), &OBJECT(counter, handle)->errors);
}

enum change {
    SET,
    ADD
};

static int change(struct counter *counter, uint64_t *value, enum change how, uint64_t amount)
{
    ward_lock(&counter->watch.ward);
    *value = how == ADD ? *value + amount : amount;
    if (value == &counter->errors)
        counter->errors_known = counter->errors;
    watch_wake(&counter->watch);
    ward_unlock(&counter->watch.ward);
    return 0;
}

static int add_successes(struct fid_cntr *handle, uint64_t amount)
{
    return change(OBJECT(counter, handle), &OBJECT(counter, handle)->successes, ADD, amount);
}

static int set_successes(struct fid_cntr *handle, uint64_t amount)
{
    return change(OBJECT(counter, handle), &OBJECT(counter, handle)->successes, SET, amount);
}

static int add_errors(struct fid_cntr *handle, uint64_t amount)
{
    return change(OBJECT(counter, handle), &OBJECT(counter, handle)->errors, ADD, amount);
}

static int set_errors(struct fid_cntr *handle, uint64_t amount)
{
    return change(OBJECT(counter, handle), &OBJECT(counter, handle)->errors, SET, amount);
}

struct goal {
    const struct counter *counter;
    uint64_t threshold;
    uint64_t errors;
};

static bool reached_or_failed(void *arg)
{
    const struct goal *goal = arg;

    return goal->counter->successes >= goal->threshold || goal->counter->errors != goal->errors;
}

static int counter_wait(struct fid_cntr *handle, uint64_t threshold, int timeout_ms)
{
    struct counter *counter = OBJECT(counter, handle);

    ward_lock(&counter->watch.ward);
    /* An error that came before the wait ends it too, unless the application knows of it. */
    struct goal goal = {counter, threshold, counter->errors_known};
    int result = watch_wait(&counter->watch, reached_or_failed, &goal, timeout_ms);
    if (!result && counter->successes < threshold) {
        counter->errors_known = counter->errors;
        result = -FI_EAVAIL;
    }
    ward_unlock(&counter->watch.ward);
    return result;
}

static bool moved(void *arg)
{
    struct counter *counter = arg;
    uint64_t before = counter->seen;

    counter->seen = counter->successes + counter->errors;
    return counter->seen != before;
}

int counter_trywait(struct counter *counter)
{
    return watch_try(&counter->watch, moved, counter);
}

static int counter_control(struct fid *fid, int command, void *arg)
{
    return watch_control(&OBJECT(counter, fid)->watch, command, arg);
}

static int counter_close(struct fid *fid)
{
    struct counter *counter = OBJECT(counter, fid);
    int result = counter->regions ? -FI_EBUSY : watch_fini(&counter->watch);

    if (!result)
        free(fid);
    return result;
}

static struct fi_ops counter_fid_ops = FID_OPS(counter_close, no_bind, counter_control);

static struct fi_ops_cntr counter_ops = {
    .size = sizeof counter_ops,
    .read = read_successes,
    .readerr = read_errors,
    .add = add_successes,
    .set = set_successes,
    .wait = counter_wait,
    .adderr = add_errors,
    .seterr = set_errors,
};

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **handle,
                 void *context)
{
    if (!attr || attr->flags)
        return -FI_EINVAL;
    if (attr->events != FI_CNTR_EVENTS_COMP)
        return -FI_ENOSYS;
    struct counter *counter = object_alloc(sizeof *counter);
    if (!counter)
        return -FI_ENOMEM;
    int result = watch_init(&counter->watch, OBJECT(domain, domain), attr->wait_obj);
    if (result) {
        free(counter);
        return result;
    }
    counter->handle.fid = (struct fid){FI_CLASS_CNTR, context, &counter_fid_ops};
    counter->handle.ops = &counter_ops;
    *handle = &counter->handle;
    return 0;
}
