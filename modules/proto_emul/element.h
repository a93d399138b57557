/* An atomic operation on one element of memory. */
#ifndef PROTO_EMUL_ELEMENT_H
#define PROTO_EMUL_ELEMENT_H

#include <weft/module.h>

/* weft_atomic_size() has accepted the pair and given the size. Values need not be aligned. */
struct element_op {
    enum weft_datatype datatype;
    enum weft_atomic_op atomic_op;
    size_t size;
    const void *operand; /* NULL for a read */
    const void *compare; /* NULL unless it is a swap */
};

/* Atomic among the threads of this process. For an aligned element of up to 16 bytes, also among
 * processes, and against the processor's own atomics. `previous` may be NULL. */
void element_update(const struct element_op *element, void *target, void *previous);

#endif
