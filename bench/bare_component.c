/* A component of Open MPI 4.1 that calls Weft with no libfabric between, to measure what a real one
 * would gain. It knows only the ranks of MPI_COMM_WORLD, contiguous buffers and standard sends, and
 * any error ends the job. */
#include <ompi_config.h>

#include <err.h>
#include <ompi/communicator/communicator.h>
#include <ompi/mca/mtl/mtl.h>
#include <ompi/proc/proc.h>
#include <opal/datatype/opal_convertor.h>
#include <opal/mca/pmix/pmix.h>
#include <opal/runtime/opal_progress.h>
#include <weft/weft.h>

#define MAX_RANKS 2

extern mca_mtl_base_component_t mca_mtl_bare_component;

static struct weft_context *context;
static struct weft_ep *ep;
static weft_peer_t peers[MAX_RANKS];
static bool sent; /* the blocking send, which has no request */

static int check(int status)
{
    if (status < 0)
        errx(1, "%s", weft_last_error());
    return status;
}

static uint64_t tag_of(const ompi_communicator_t *comm, int tag)
{
    return (uint64_t)comm->c_contextid << 32 | (tag == MPI_ANY_TAG ? 0 : (uint32_t)tag);
}

/* Negative tags are those of collectives, which a wildcard must not take. */
static uint64_t ignore_of(int tag)
{
    return tag == MPI_ANY_TAG ? INT32_MAX : 0;
}

static weft_peer_t peer_of(int rank)
{
    return rank == MPI_ANY_SOURCE ? WEFT_ANY_PEER : peers[rank];
}

static struct iovec buffer_of(opal_convertor_t *convertor)
{
    struct iovec buffer = {convertor->pBaseBuf};

    opal_convertor_get_packed_size(convertor, &buffer.iov_len);
    return buffer;
}

static void describe(const struct weft_completion *message, ompi_status_public_t *status)
{
    status->MPI_SOURCE = (int)(uintptr_t)message->peer_context;
    status->MPI_TAG = (int)message->tag;
    status->_ucount = message->length;
}

static void sink(void *arg, const struct weft_completion *done)
{
    mca_mtl_request_t *request = done->context;

    if (done->kind == WEFT_EVENT)
        return;
    if (done->status)
        errx(1, "%s", done->error);
    if (!request) {
        sent = true;
        return;
    }
    if (done->kind == WEFT_RECV)
        describe(done, &request->ompi_req->req_status);
    request->ompi_req->req_status.MPI_ERROR = MPI_SUCCESS;
    request->completion_callback(request);
}

static int progress(void)
{
    return check(weft_ep_progress(ep));
}

static int start_send(mca_mtl_base_module_t *self, ompi_communicator_t *comm, int to, int tag,
                      opal_convertor_t *convertor, mca_pml_base_send_mode_t mode, bool blocking,
                      mca_mtl_request_t *request)
{
    struct iovec buffer = buffer_of(convertor);

    return check(weft_send(ep, peers[to], buffer.iov_base, buffer.iov_len, tag_of(comm, tag), 0,
                           WEFT_TAGGED | WEFT_HANDOVER, request));
}

static int send_and_wait(mca_mtl_base_module_t *self, ompi_communicator_t *comm, int to, int tag,
                         opal_convertor_t *convertor, mca_pml_base_send_mode_t mode)
{
    sent = false;
    start_send(self, comm, to, tag, convertor, mode, true, NULL);
    while (!sent)
        opal_progress();
    return OMPI_SUCCESS;
}

static int start_receive(mca_mtl_base_module_t *self, ompi_communicator_t *comm, int from, int tag,
                         opal_convertor_t *convertor, mca_mtl_request_t *request)
{
    struct iovec buffer = buffer_of(convertor);

    return check(weft_recv(ep, peer_of(from), buffer.iov_base, buffer.iov_len, tag_of(comm, tag),
                           ignore_of(tag), WEFT_TAGGED, request));
}

static int probe(mca_mtl_base_module_t *self, ompi_communicator_t *comm, int from, int tag,
                 int *found, ompi_status_public_t *status)
{
    struct weft_completion message;

    *found = weft_peek(ep, peer_of(from), tag_of(comm, tag), ignore_of(tag), WEFT_TAGGED, &message,
                       sizeof(message), NULL) == WEFT_OK;
    if (*found && status)
        describe(&message, status);
    else if (!*found)
        opal_progress();
    return OMPI_SUCCESS;
}

static int add_ranks(mca_mtl_base_module_t *self, size_t count, ompi_proc_t **procs)
{
    int result = count > MAX_RANKS ? OMPI_ERR_NOT_SUPPORTED : OMPI_SUCCESS;

    for (size_t rank = 0; !result && rank < count; rank++) {
        struct weft_address *address = NULL;
        size_t size;

        OPAL_MODEX_RECV(result, &mca_mtl_bare_component.mtl_version, &procs[rank]->super.proc_name,
                        (void **)&address, &size);
        if (!result)
            check(weft_peer_insert(ep, address, (void *)rank, &peers[rank]));
        free(address);
    }
    return result;
}

static int remove_ranks(mca_mtl_base_module_t *self, size_t count, ompi_proc_t **procs)
{
    return OMPI_SUCCESS;
}

static int accept_communicator(mca_mtl_base_module_t *self, ompi_communicator_t *comm)
{
    return OMPI_SUCCESS;
}

static int finalize(mca_mtl_base_module_t *self)
{
    opal_progress_unregister(progress);
    check(weft_ep_close(ep));
    return check(weft_context_close(context));
}

static mca_mtl_base_module_t module = {
    .mtl_max_contextid = INT16_MAX,
    .mtl_max_tag = INT32_MAX,
    .mtl_flags = MCA_MTL_BASE_FLAG_REQUIRE_WORLD,
    .mtl_add_procs = add_ranks,
    .mtl_del_procs = remove_ranks,
    .mtl_finalize = finalize,
    .mtl_send = send_and_wait,
    .mtl_isend = start_send,
    .mtl_irecv = start_receive,
    .mtl_iprobe = probe,
    .mtl_add_comm = accept_communicator,
    .mtl_del_comm = accept_communicator,
};

static mca_mtl_base_module_t *start(bool progress_threads, bool mpi_threads)
{
    struct weft_ep_attr attr = {
        .size = sizeof(attr), .sink = sink, .flags = WEFT_EP_PROGRESS_THREAD};
    struct weft_address address;
    int result;

    check(weft_context_open(NULL, &context));
    check(weft_ep_open(context, &attr, &ep));
    weft_ep_address(ep, &address);
    OPAL_MODEX_SEND(result, OPAL_PMIX_GLOBAL, &mca_mtl_bare_component.mtl_version, &address,
                    sizeof(address));
    opal_progress_register(progress);
    return result ? NULL : &module;
}

static int query(mca_base_module_t **found, int *priority)
{
    *found = (mca_base_module_t *)&module;
    *priority = 1;
    return OMPI_SUCCESS;
}

mca_mtl_base_component_t mca_mtl_bare_component = {
    .mtl_version = {MCA_MTL_BASE_VERSION_2_0_0, .mca_component_name = "bare",
                    .mca_query_component = query},
    .mtl_init = start,
};
