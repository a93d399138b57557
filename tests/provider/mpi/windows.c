/* One-sided operations on the right neighbour, through each kind of window. */
#include "exercise.h"
#include <stddef.h>
#include <string.h>

#define LONG_PUT 300000
#define SHORT_PUT 24

struct exposed {
    long total, tickets, owner;
    unsigned char brief[SHORT_PUT], bulk[LONG_PUT];
};

struct window {
    MPI_Win handle;
    struct exposed *mine;
    MPI_Aint at_right, at_root; /* where those ranks' memory starts */
};

#define RIGHT(field) right, window->at_right + (MPI_Aint)offsetof(struct exposed, field)
#define ROOT(field) 0, window->at_root + (MPI_Aint)offsetof(struct exposed, field)

static void put_and_get(const struct window *window)
{
    unsigned char *out = pattern(LONG_PUT, rank), *back = zeros(LONG_PUT);

    MPI_Win_fence(0, window->handle);
    MPI_Put(out, SHORT_PUT, MPI_BYTE, RIGHT(brief), SHORT_PUT, MPI_BYTE, window->handle);
    MPI_Put(out, LONG_PUT, MPI_BYTE, RIGHT(bulk), LONG_PUT, MPI_BYTE, window->handle);
    MPI_Win_fence(0, window->handle);
    check(is_pattern(window->mine->brief, SHORT_PUT, left));
    check(is_pattern(window->mine->bulk, LONG_PUT, left));
    MPI_Get(back, LONG_PUT, MPI_BYTE, RIGHT(bulk), LONG_PUT, MPI_BYTE, window->handle);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->handle);
    check(is_pattern(back, LONG_PUT, rank));
    free(out);
    free(back);
}

static void contend_at_root(const struct window *window)
{
    long one = 1, nobody = 0, me = rank + 1, ticket, owner;

    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->handle);
    MPI_Accumulate(&me, 1, MPI_LONG, ROOT(total), 1, MPI_LONG, MPI_SUM, window->handle);
    MPI_Fetch_and_op(&one, &ticket, MPI_LONG, ROOT(tickets), MPI_SUM, window->handle);
    MPI_Compare_and_swap(&me, &nobody, &owner, MPI_LONG, ROOT(owner), window->handle);
    MPI_Win_unlock(0, window->handle);

    /* Each ticket was drawn once, and one rank won the swap. */
    long seen[] = {1L << ticket, owner == nobody};
    MPI_Allreduce(MPI_IN_PLACE, seen, COUNT(seen), MPI_LONG, MPI_SUM, WORLD);
    check(seen[0] == (1L << ranks) - 1 && seen[1] == 1);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->handle);
        check(window->mine->total == ranks * (ranks + 1) / 2 && window->mine->tickets == ranks);
        MPI_Win_unlock(0, window->handle);
    }
}

static void use(const struct window *window)
{
    memset(window->mine, 0, sizeof *window->mine);
    put_and_get(window);
    contend_at_root(window);
    MPI_Barrier(WORLD);
}

static void use_created(MPI_Info info)
{
    struct window window = {.mine = zeros(sizeof *window.mine)};

    MPI_Win_create(window.mine, sizeof *window.mine, 1, info, WORLD, &window.handle);
    use(&window);
    MPI_Win_free(&window.handle);
    free(window.mine);
}

static void use_allocated(void)
{
    struct window window = {0};

    MPI_Win_allocate(sizeof *window.mine, 1, MPI_INFO_NULL, WORLD, &window.mine, &window.handle);
    use(&window);
    MPI_Win_free(&window.handle);
}

static void use_dynamic(void)
{
    struct window window = {.mine = zeros(sizeof *window.mine)};
    MPI_Aint here;

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window.handle);
    MPI_Win_attach(window.handle, window.mine, sizeof *window.mine);
    MPI_Get_address(window.mine, &here);
    MPI_Sendrecv(&here, 1, MPI_AINT, left, 0, &window.at_right, 1, MPI_AINT, right, 0, WORLD,
                 MPI_STATUS_IGNORE);
    window.at_root = here;
    MPI_Bcast(&window.at_root, 1, MPI_AINT, 0, WORLD);
    use(&window);
    MPI_Win_detach(window.handle, window.mine);
    MPI_Win_free(&window.handle);
    free(window.mine);
}

void exercise_windows(void)
{
    MPI_Info native_atomics;

    use_created(MPI_INFO_NULL);
    use_allocated();
    use_dynamic();

    /* Only with such promises does MPICH use the provider's atomics. */
    MPI_Info_create(&native_atomics);
    MPI_Info_set(native_atomics, "accumulate_ops", "same_op");
    MPI_Info_set(native_atomics, "which_accumulate_ops", "sum,cswap");
    MPI_Info_set(native_atomics, "accumulate_noncontig_dtype", "false");
    MPI_Info_set(native_atomics, "accumulate_max_bytes", "8");
    use_created(native_atomics);
    MPI_Info_free(&native_atomics);
}
