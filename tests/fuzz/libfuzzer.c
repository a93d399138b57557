/* libFuzzer's way in. FUZZ_TARGET names the target. */
#include "fuzz.h"

static target_fn *target;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    target = target_prepare(getenv("FUZZ_TARGET"));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    target((struct input){bytes, length});
    return 0;
}
