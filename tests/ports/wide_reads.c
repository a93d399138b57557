/* A 128-bit atomic read never shows half of an update, and works on read-only memory. It needs no
 * test library, so that scripts/ports can run it on other processors. */
#include "../../modules/proto_emul/element.h"
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define BUSY_SECONDS 0.5

static atomic_bool finished;

static void *keep_writing(void *target)
{
    for (uint64_t i = 1; !finished; i++)
        element_update(
            &(struct element_op){WEFT_UINT128, WEFT_ATOMIC_WRITE, 16, (uint64_t[]){i, i}}, target,
            NULL);
    return NULL;
}

int main(void)
{
    const struct element_op read = {WEFT_UINT128, WEFT_ATOMIC_READ, 16};
    uint64_t *target = mmap(NULL, 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t seen[2] = {0}, torn = 0;
    pthread_t writer;

    alarm(60);
    if (target == MAP_FAILED || pthread_create(&writer, NULL, keep_writing, target) != 0)
        return 99;
    while (!seen[0] || (double)clock() < BUSY_SECONDS * CLOCKS_PER_SEC) {
        for (int i = 0; i < 10000; i++) {
            element_update(&read, target, seen);
            torn += seen[0] != seen[1];
        }
    }
    finished = true;
    pthread_join(writer, NULL);

    target[0] = 3, target[1] = 4;
    if (mprotect(target, 16, PROT_READ) != 0)
        return 99;
    element_update(&read, target, seen);
    printf("%ju torn reads; read-only memory holds %ju and %ju\n", torn, seen[0], seen[1]);
    return torn || seen[0] != 3 || seen[1] != 4;
}
