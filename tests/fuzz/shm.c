/* Two endpoints talk through shared memory while the input writes into their rings. */
#include "../../modules/hw_shm/layout.h"
#include "scene.h"

#define CAPACITY MIN_RING_CAPACITY

/* Closing a link unmaps its rings, so they are looked for each time. NULL if there are none. */
static uint8_t *find_ring(unsigned index)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    uint8_t *rings[8];
    unsigned count = 0;
    char line[512];

    insist(maps);
    while (count < COUNT(rings) && fgets(line, sizeof(line), maps))
        if (strstr(line, INBOX_PREFIX) && !strstr(line, " 00000000 ")) /* a lane, not the header */
            rings[count++] = (uint8_t *)strtoull(line, NULL, 16);
    fclose(maps);
    return count ? rings[index % count] : NULL;
}

static void scribble(uint8_t *place, size_t room, struct input *input)
{
    struct input bytes = take_bytes(input, 1 + take_byte(input) % 8);

    memcpy(place, bytes.bytes, bytes.left < room ? bytes.left : room);
}

static void mischief(struct scene *scene, struct input *input)
{
    uint8_t step = take_byte(input), *ring = find_ring(step >> 5);
    uint8_t packet[MAX_FORGERY];

    if (!ring)
        return;

    uint64_t position = ((struct ring_header *)ring)->tail & -(uint64_t)GRANULE;
    size_t offset = position % CAPACITY, room = CAPACITY - offset - sizeof(frame_word);
    uint8_t *frame = ring + RING_HEADER_SIZE + offset;

    if (step % 4 == 0) {
        scribble(ring + take_byte(input) % 3 * APART, APART, input);
    } else if (step % 4 == 1) {
        size_t skip = take_byte(input) % room;

        scribble(frame + skip, room - skip, input);
    } else if (step % 4 == 2) {
        uint8_t kind = take_byte(input);

        *(frame_word *)frame = frame_encode(position, kind, take_number(input, 1 + step / 4 % 3));
    } else {
        size_t length = forge_packet(&scene->actors[step >> 4 & 1], input, packet);

        memcpy(frame + sizeof(frame_word), packet, length < room ? length : room);
        *(frame_word *)frame = frame_encode(position, FRAME_PACKET, length);
    }
}

void fuzz_shm(struct input input)
{
    static struct weft_context *context;
    struct scene scene = {.mischief = mischief};

    clock_step_ns = 200000;
    if (!context)
        context = context_with(
            (const char *[]){"weft.hardware=hw_shm", "hw_shm.mtu=1K", "hw_shm.ring_size=8K",
                             "wait.mode=spin", "route.medium.hw_shm.max_size=3K",
                             "route.split.hw_shm.min_size=10K", SMALL_ROUTES, NULL});
    actor_open(&scene.actors[0], context);
    actor_open(&scene.actors[1], context);
    scene_introduce(&scene);
    scene_play(&scene, input);
    clock_step_ns = 200000000;
    scene_close(&scene);
}
