/* Addresses: a secret, then for each hardware a tag, a length and a locator. An endpoint whose only
 * hardware has raw addresses uses v4's 32 bytes instead. */
#ifndef FRAMEWORK_ADDRESS_H
#define FRAMEWORK_ADDRESS_H

#include <weft/hardware.h>

#define RAW_ADDRESS_SIZE 32
#define RAW_LOCATOR_SIZE 18 /* GID and QPN */
#define RAW_CONNID_OFFSET 20
#define NAME_SIZE 64

/* All that an address says about who the endpoint is. */
struct who {
    struct weft_identity identity;
    /* Tells endpoints apart, however they were met. Without a device that has one, the public name
     * stands in for the GID. */
    uint8_t raw[RAW_ADDRESS_SIZE];
    bool has_raw_locator;
    char name[NAME_SIZE]; /* for people; shows no secret */
};

void identity_derive(struct weft_identity *identity);

uint8_t address_tag(const struct weft_device *device);

/* Builds an endpoint's own address from its open ports. */
int address_build(struct weft_address *address, const struct weft_identity *identity,
                  const struct weft_port *const *ports, unsigned port_count);

/* Checks an address from anywhere. */
int address_read(const uint8_t *bytes, size_t length, struct who *who);

/* The locator with this tag in a checked address, or NULL. */
const uint8_t *address_locator(const uint8_t *bytes, size_t length, uint8_t tag,
                               uint32_t *locator_length);
/* The second entry with this tag, or NULL. */
const uint8_t *address_annex(const uint8_t *bytes, size_t length, uint8_t tag,
                             uint32_t *annex_length);

#endif
