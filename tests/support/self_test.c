/* The harness's checks can fail. What the failing children print belongs in this test's log. */
#include "harness.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

SUITE(harness);

static void require_failure(void (*body)(struct child *parent, void *arg))
{
    struct child child = child_start(body, NULL);
    int status;
    require(waitpid(child.pid, &status, 0) == child.pid);
    require(WIFEXITED(status) && WEXITSTATUS(status) == 1, "its status is %#x", status);
    close(child.fd);
}

TEST(harness, a_pattern_shows_any_wrong_or_misplaced_byte)
{
    uint8_t *bytes = pattern_alloc(101, 7);
    require_pattern(bytes, 101, 7);
    require(pattern_mismatch(bytes, 101, 8) < 8 && pattern_mismatch(bytes + 8, 93, 7) < 8);
    for (size_t at = 101; at--;) {
        bytes[at] ^= 0x10;
        require_eq(pattern_mismatch(bytes, 101, 7), at);
    }
}

static void wait_in_vain(struct child *parent, void *unused)
{
    pump_within(10, false);
}

TEST(harness, a_missed_deadline_fails)
{
    require_failure(wait_in_vain);
}

static void leak(struct child *parent, void *unused)
{
    static void *volatile only_pointer;
    for (int i = 0; i < 10; i++)
        only_pointer = malloc(100);
    require(only_pointer);
    test_finish();
}

TEST(harness, a_leak_fails_under_a_sanitizer)
{
    if (!under_sanitizer())
        cr_skip_test("this build has no leak sanitizer");
    require_failure(leak);
}
