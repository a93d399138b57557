#include "captures.h"

#include <stdlib.h>
#include <string.h>

static uint64_t number_after(const char *line, const char *mark)
{
    const char *at = strstr(line, mark);
    require(at, "no \"%s\" in %s", mark, line);
    return strtoull(at + strlen(mark), NULL, 0);
}

static void read_endpoint(struct endpoint *endpoint, const char *line)
{
    require(sscanf(line, "# %*c: raw address %64s", endpoint->raw_address) == 1);
    endpoint->connid = number_after(line, "connid ");
    endpoint->key = number_after(line, "key ");
}

static void read_comment(struct capture *state, uint32_t *next_msg_id, const char *line)
{
    if (strncmp(line, "## ", 3) == 0) {
        *state = (struct capture){0};
        *next_msg_id = 0;
        snprintf(state->pair, sizeof(state->pair), "%.255s", line);
    } else if (!*state->pair || strstr(line, "# device:")) {
        return;
    } else if (strstr(line, ": raw address")) {
        read_endpoint(line[2] == 'a' ? &state->a : &state->b, line);
    } else if (strstr(line, "stay unmatched")) {
        *next_msg_id += number_after(line, "elided: ");
        state->after_unmatched_sends = true;
    } else if (strstr(line, "# elided:")) {
        state->elided = number_after(line, ", ");
    } else {
        snprintf(state->scenario, sizeof(state->scenario), "%.255s", line + 2);
        state->starts_scenario = true;
        if (strstr(line, " send, ") || strstr(line, "FI_UINT64"))
            state->msg_id = (*next_msg_id)++;
    }
}

static void read_packet(struct capture *capture, const char *line)
{
    char direction[4], length[8], hex[2 * MAX_CAPTURED + 1];
    require(sscanf(line, "%7s %*s %3s %7s %320s", capture->version, direction, length, hex) == 4);
    capture->from_a = direction[0] == 'a';
    capture->length = strtoul(length, NULL, 10);
    capture->captured = strlen(hex) / 2;
    for (size_t i = 0; i < capture->captured; i++)
        capture->bytes[i] = strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
}

const struct capture *captures_read(void)
{
    char line[1024];
    require(getenv("top_srcdir"), "run this through make check or tests/support/run");
    snprintf(line, sizeof(line), "%s/tests/wire/efa-v4-packets.txt", getenv("top_srcdir"));
    FILE *file = fopen(line, "re");
    require(file);

    struct capture *captures = test_alloc(CAPTURE_COUNT * sizeof(*captures)), state = {0};
    uint32_t next_msg_id = 0;
    size_t count = 0;
    while (fgets(line, sizeof(line), file)) {
        line[strcspn(line, "\n")] = '\0';
        if (line[0] == '#') {
            read_comment(&state, &next_msg_id, line);
        } else if (line[0]) {
            require(count < CAPTURE_COUNT);
            captures[count] = state;
            read_packet(&captures[count++], line);
            state.elided = 0;
            state.starts_scenario = false;
        }
    }
    fclose(file);
    require_eq(count, CAPTURE_COUNT);
    return captures;
}
