/* Who is in the world, and what time it is there. */
#include "world.h"
#include <stdlib.h>
#include <time.h>

#define DAWN_NS 1000000000
#define MIN_IDLE_STEP_NS 100

struct world world;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void world_lock(void)
{
    pthread_mutex_lock(&lock);
}

void world_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

void world_join(struct sim_device *device, uint64_t seed)
{
    if (world.devices++ == 0) {
        world.now_ns = world.busy_at_ns = DAWN_NS;
        world.random_state = seed;
    }
    device->behaviour.device_id = ++world.last_device_id;
    device->random_state = next_random(&seed) ^ (uint64_t)device->behaviour.device_id << 40;
}

static void node_free(struct node *node)
{
    for (struct path *path; (path = node->paths); free(path))
        node->paths = path->next;
    keyed_remove(&world.nodes, &node->entry);
    free(node);
}

void world_leave(void)
{
    if (--world.devices > 0)
        return;
    trips_release(NULL);
    world.now_ns = UINT64_MAX;
    for (struct trip *trip; (trip = timetable_take_due());)
        trip_drop(trip);
    for (weft_sim_node_t id = 1; id <= world.last_node_id; id++)
        node_free(node_find(id));
    keyed_fini(&world.nodes);
    keyed_fini(&world.paths);
    keyed_fini(&world.keys);
    world = (struct world){0};
}

uint64_t world_chance(uint64_t bound)
{
    return bound ? next_random(&world.random_state) % bound : 0;
}

/* ---- Nodes and paths ---- */

struct node *node_open(const struct sim_device *device)
{
    struct node *node = calloc(1, sizeof *node);

    if (!node || !table_add(&world.nodes, &node->entry, world.last_node_id + 1)) {
        free(node);
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a simulated node");
        return NULL;
    }
    node->id = ++world.last_node_id;
    node->behaviour = device->behaviour;
    return node;
}

struct node *node_find(weft_sim_node_t id)
{
    return (struct node *)table_find(&world.nodes, id);
}

/* A port's address is not complete when it opens, and is needed after it has closed. */
const struct weft_address *node_address(struct node *node)
{
    if (node->port && !node->address.length)
        node->address = *node->port->address;
    return &node->address;
}

static struct path *path_one_way(struct node *from, struct node *to)
{
    uint64_t key = (uint64_t)from->id << 32 | to->id;
    struct path *path = (struct path *)table_find(&world.paths, key);

    if (path)
        return path;
    path = calloc(1, sizeof *path);
    if (!path || !table_add(&world.paths, &path->entry, key)) {
        free(path);
        return NULL;
    }
    path->from = from;
    path->to = to;
    path->next = from->paths;
    from->paths = path;
    return path;
}

struct path *path_between(struct node *from, struct node *to)
{
    struct path *there = path_one_way(from, to);
    struct path *back = path_one_way(to, from);

    if (!there || !back) {
        weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a simulated path");
        return NULL;
    }
    there->reverse = back;
    back->reverse = there;
    return there;
}

void queue_push(struct queue *queue, struct trip *trip, enum end end)
{
    trip->next[end] = NULL;
    if (queue->count++)
        queue->tail->next[end] = trip;
    else
        queue->head = trip;
    queue->tail = trip;
}

struct trip *queue_pop(struct queue *queue, enum end end)
{
    struct trip *trip = queue->head;

    if (trip) {
        queue->head = trip->next[end];
        queue->count--;
    }
    return trip;
}

/* ---- Time ---- */

static bool is_before(const struct trip *a, const struct trip *b)
{
    return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->serial < b->serial;
}

/* The timetable is a skew heap, which needs no memory of its own. */
static struct trip *merge(struct trip *a, struct trip *b)
{
    struct trip *root, **slot = &root;

    while (a && b) {
        struct trip *first = is_before(a, b) ? a : b;

        b = first == a ? b : a;
        a = first->right;
        first->right = first->left;
        *slot = first;
        slot = &first->left;
    }
    *slot = a ? a : b;
    return root;
}

void timetable_add(struct trip *trip, uint64_t due_ns)
{
    trip->left = trip->right = NULL;
    trip->due_ns = due_ns;
    trip->serial = world.serial++;
    world.timetable = merge(world.timetable, trip);
    world.scheduled++;
}

struct trip *timetable_take_due(void)
{
    struct trip *trip = world.timetable;

    if (!trip || trip->due_ns > world.now_ns)
        return NULL;
    world.timetable = merge(trip->left, trip->right);
    world.scheduled--;
    return trip;
}

/* With several threads the clock follows the real one. Otherwise a thread that spins while its
 * peer waits for a processor would race through every time-out. */
static uint64_t real_step_ns(void)
{
    struct timespec now;
    uint64_t before_ns = world.real_ns;

    clock_gettime(CLOCK_MONOTONIC, &now);
    world.real_ns = (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
    return world.real_ns - before_ns;
}

/* The longer nothing has happened, the faster time passes. It stops at the next trip, and goes
 * straight there if no node has anything left to poll. */
void world_idle(const struct node *node)
{
    uint64_t most_ns = node->behaviour.idle_step_ns;
    uint64_t step_ns = MIN_IDLE_STEP_NS + (world.now_ns - world.busy_at_ns) / 8;

    world.threaded |= world.polled && !pthread_equal(world.poller, pthread_self());
    world.polled = true;
    world.poller = pthread_self();
    if (world.threaded)
        step_ns = real_step_ns();
    if (world.timetable) {
        uint64_t due_ns = world.timetable->due_ns;
        uint64_t gap_ns = due_ns > world.now_ns ? due_ns - world.now_ns : 0;

        if (gap_ns < step_ns || (!world.unpolled && gap_ns <= most_ns))
            step_ns = gap_ns;
    }
    world.now_ns += step_ns < most_ns ? step_ns : most_ns;
}
