/* Marking a peer lost, and saying why. What was tied to it is ended by the engine. */
#include "rails.h"
#include <inttypes.h>
#include <stdlib.h>

/* Above what a peer with the highest limits.operations can have asked for. That is lower in a
 * release without credits. */
#define MAX_OWED (3U << 19)
#define MAX_OWED_WITHOUT_CREDITS (3U << 17)

void peer_await_last_words(struct peer *peer)
{
    peer->heard = false;
    peer->due_ns = peer_now_ns(peer) + LAST_WORDS_NS;
    peer->due_tick = peer->station->ticks + LAST_WORDS_TICKS;
}

static void drop_link(struct peer *peer)
{
    if (peer->link)
        peer->station->stats->hardware[port_index(link_port(peer->link))].peers--;
    peer->link = peer->trial = NULL;
    peer->plain_limit = 0;
}

void peer_lose(struct peer *peer, int status, int vendor_code)
{
    struct session *session = &peer->session;

    if (peer_is_lost(peer))
        return;
    /* One that we only failed to connect back to may turn out to have been there. */
    session->maybe_reached = status == WEFT_ERR_UNREACHABLE && !peer->link;
    peer->way.status = status;
    peer->way.vendor_code = vendor_code;
    free(peer->way.cause);
    peer->way.cause = strdup(weft_last_error());
    peer->state = PEER_DYING;
    drop_link(peer);
    peer_await_last_words(peer);
    peer_schedule(peer);
}

void peer_owe(struct peer *peer)
{
    unsigned most = peer_has(peer, EXTENSION_CREDITS) ? MAX_OWED : MAX_OWED_WITHOUT_CREDITS;

    if (++peer->owed > most)
        peer_lose(peer, weft_fail(WEFT_ERR_LIMIT, "it has left %u answers unread", most), 0);
}

/* Which of the three it is depends on all that the peer sent, so it is settled last. */
static int classify(const struct peer *peer)
{
    const struct session *session = &peer->session;

    if (peer->way.status == WEFT_ERR_PEER_LOST || (session->maybe_reached && session->heard_ever))
        return session->handshake_received || peer->numbering->on ? WEFT_ERR_PEER_LOST
                                                                  : WEFT_ERR_NO_HANDSHAKE;
    return peer->way.status;
}

int peer_error(const struct peer *peer)
{
    const struct session *session = &peer->session;
    int status = classify(peer);
    const char *what = "failed";
    const char *advice = "";
    char host[48] = "";

    if (status == WEFT_ERR_UNREACHABLE) {
        what = "was never reachable";
        advice =
            peer->way.ran_short
                ? " This process lacked what it needed to connect: `weft info` shows its limits."
                : " Check that its process is running, that its address is current, and that no "
                  "firewall or security group lies between.";
    } else if (status == WEFT_ERR_NO_HANDSHAKE) {
        what = "stopped answering before the handshake";
        advice = " Its process has probably ended, or makes no progress: look at its output.";
    } else if (status == WEFT_ERR_PEER_LOST && peer->way.closing) {
        what = "has closed its endpoint";
    } else if (status == WEFT_ERR_PEER_LOST) {
        what = "stopped answering after the handshake";
        advice = " Its process has probably ended, or its host or network has failed.";
    }
    if (session->handshake.host_id)
        snprintf(host, sizeof(host), " on host i-%017" PRIx64, session->handshake.host_id);
    return weft_fail(status, "peer %s%s of endpoint %s %s (%s).%s", peer->who.name, host,
                     peer->station->who.name, what, peer->way.cause ? peer->way.cause : "no memory",
                     advice);
}

void peer_disconnect(struct peer *peer)
{
    peer->state = PEER_FAILED;
    drop_link(peer);
    rails_clear(peer);
    links_close(peer, false);
    outbox_clear(peer);
    numbering_clear(peer);
    list_remove(&peer->watched);
    list_remove(&peer->active);
}
