/* The three messages that open a TCP connection. greeter.h exchanges them.
 *
 *     listener -> dialer   challenge      its public name and a nonce
 *     dialer -> listener   introduction   the dialer's address, masked, and a proof
 *     listener -> dialer   verdict        whether it is let in, and a proof
 *
 * Masks and proofs are hashes of both nonces, keyed by the listener's secret. So whoever lacks that
 * secret learns neither it nor the dialer's, and nothing can be replayed. */
#ifndef WEFT_KIT_GREETING_H
#define WEFT_KIT_GREETING_H

#include <weft/hardware.h>

#define GREETING_MAGIC "WeftTCP1"
#define HASH_SIZE 8

struct challenge {
    char magic[8];
    uint8_t name[16];
    uint8_t nonce[16];
};

struct introduction {
    char magic[8];
    uint8_t nonce[16];
    uint8_t address_length;
    uint8_t address[WEFT_MAX_ADDRESS];
    uint8_t proof[HASH_SIZE];
};

struct verdict {
    uint8_t welcome;
    uint8_t proof[HASH_SIZE];
};

/* Both ends keep the whole exchange, in the order in which it is hashed. */
struct greeting {
    struct challenge challenge;
    struct introduction introduction;
    struct verdict verdict;
};

/* Whether the first `length` bytes of a challenge or an introduction could be one. */
bool greeting_plausible(const char *magic, size_t length);

/* The listener's steps. Writing fails only if the kernel has no random bytes. */
bool challenge_write(struct greeting *greeting, const struct weft_identity *listener);
bool introduction_read(const struct greeting *greeting, const struct weft_identity *listener,
                       struct weft_address *dialer);
void verdict_write(struct greeting *greeting, const struct weft_identity *listener, bool welcome);

/* The dialer's steps. */
bool challenge_names(const struct greeting *greeting, const struct weft_identity *listener);
bool introduction_write(struct greeting *greeting, const struct weft_identity *listener,
                        const struct weft_address *dialer);
bool verdict_genuine(const struct greeting *greeting, const struct weft_identity *listener);

#endif
