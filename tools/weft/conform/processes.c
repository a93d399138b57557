/* Hardware between two processes that sleep between messages, until one of them dies. */
#include "conform.h"
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROUNDS 40
#define SLOW_MS 800
#define MAX_SLOW_STEPS 10
#define LARGEST (1 << 20)

struct player {
    struct trial *trial;
    struct side side;
    weft_peer_t peer;
    unsigned slow_steps;
    bool ended;
    int status;
    size_t length;
    char error[512];
    uint8_t buffer[LARGEST], expected[LARGEST];
};

static void note_ending(void *arg, const struct weft_completion *completion)
{
    struct player *player = arg;

    if (completion->kind == WEFT_EVENT)
        return;
    player->ended = true;
    player->status = completion->status;
    player->length = completion->length;
    snprintf(player->error, sizeof(player->error), "%s",
             completion->error ? completion->error : "");
}

static struct player *player_open(struct trial *trial, enum role role, int line)
{
    struct player *player = calloc(1, sizeof(*player));
    struct weft_address own, other;
    struct settings settings;

    if (!player)
        broken(trial, "out of memory");
    settings_for_side(&settings, trial, true);
    settings_add(&settings, "wait.mode=sleep");
    settings_add(&settings, "wait.spin=0us");
    side_open(&player->side, role, trial, &settings, note_ending, player);
    weft_ep_address(player->side.ep, &own);
    if (send(line, &own, sizeof(own), MSG_NOSIGNAL) < 0 ||
        recv(line, &other, sizeof(other), MSG_WAITALL) != sizeof(other))
        broken(trial, "the other process ended before it had an address");
    must(trial, weft_peer_insert(player->side.ep, &other, NULL, &player->peer), "inserting a peer");
    player->trial = trial;
    return player;
}

/* A timer in the core may make good a lost wake-up, so many slow steps are a failure too. */
static int sleep_until_ended(struct player *player, const char *complaint)
{
    struct trial *trial = player->trial;
    const uint64_t began_ms = now_ms();

    while (!player->ended) {
        weft_ep_wait(player->side.ep, (int)trial->patience_ms);
        trial->report->pulse++;
        if (now_ms() - began_ms >= trial->patience_ms)
            broken(trial, "%s", complaint);
    }
    if (now_ms() - began_ms > SLOW_MS && ++player->slow_steps > MAX_SLOW_STEPS)
        broken(trial, "%s", complaint);
    player->ended = false;
    return player->status;
}

static void await_success(struct player *player, int posted)
{
    must(player->trial, posted, "posting");
    if (sleep_until_ended(player, "sleeping endpoints were not woken in time") != WEFT_OK)
        broken(player->trial, "an operation failed: %s", player->error);
}

static int post_receive(struct player *player)
{
    return weft_recv(player->side.ep, player->peer, player->buffer, LARGEST, 0, 0, 0, NULL);
}

static int post_send(struct player *player, const uint8_t *bytes, size_t length)
{
    return weft_send(player->side.ep, player->peer, bytes, length, 0, 0, 0, NULL);
}

_Noreturn static void echo(struct trial *trial, int line)
{
    struct player *player = player_open(trial, SIDE_B, line);

    for (int round = 0; round < ROUNDS; round++) {
        await_success(player, post_receive(player));
        poll(NULL, 0, round % 2);
        await_success(player, post_send(player, player->buffer, player->length));
    }
    for (;;)
        weft_ep_wait(player->side.ep, -1);
}

void try_processes(struct trial *trial)
{
    int line[2];
    pid_t other =
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line) ? -1 : cli_fork_dependent();

    if (other < 0)
        broken(trial, "cannot start a process: %s", strerror(errno));
    close(line[other == 0]);
    if (other == 0)
        echo(trial, line[0]);

    struct player *player = player_open(trial, SIDE_A, line[1]);

    for (int round = 0; round < ROUNDS; round++) {
        const size_t length = round % 10 ? random_length(trial) / 16 : LARGEST;

        doing(trial, "echoing %zu bytes through another process", length);
        fill_bytes(player->expected, length, round);
        await_success(player, post_send(player, player->expected, length));
        await_success(player, post_receive(player));
        if (player->length != length || memcmp(player->buffer, player->expected, length) != 0)
            broken(trial, "other bytes came back");
    }

    doing(trial, "receiving from a process that was killed");
    must(trial, post_receive(player), "posting");
    kill(other, SIGKILL);
    waitpid(other, NULL, 0);
    if (sleep_until_ended(player, "its death was never noticed") != WEFT_ERR_PEER_LOST)
        broken(trial, "the receive ended with %s, not peer_lost", weft_status_name(player->status));
    side_close(&player->side, trial);
    close(line[1]);
    free(player);
}
