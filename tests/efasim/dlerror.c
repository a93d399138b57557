/* A thread's first realloc() is the one inside dlerror(), which the device must leave intact. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static void *fail_a_lookup(void *name)
{
    void *volatile earlier = malloc(1);

    free(earlier);
    const char *message = dlsym(RTLD_DEFAULT, name) ? NULL : dlerror();
    return message && strstr(message, name) ? name : NULL;
}

int main(void)
{
    static char name[] = "a_name_that_nothing_defines";
    pthread_t thread;
    void *result = NULL;

    if (pthread_create(&thread, NULL, fail_a_lookup, name) == 0)
        pthread_join(thread, &result);
    return result != name;
}
