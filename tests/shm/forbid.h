#ifndef TESTS_FORBID_H
#define TESTS_FORBID_H

#include <sys/syscall.h>

/* Makes a system call fail with EPERM from now on, as a container's seccomp profile would. */
void forbid(int system_call);

#endif
