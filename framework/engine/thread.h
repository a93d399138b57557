/* A context's progress thread. It sleeps on descriptors, and serves the endpoint of one that is
 * readable. */
#ifndef FRAMEWORK_THREAD_H
#define FRAMEWORK_THREAD_H

#include "env/context.h"

/* The context's thread, which this starts if need be. NULL, with the error text set, on failure. */
struct progress_thread *thread_get(struct weft_context *context);

/* No endpoint may be left with it. */
void thread_close(struct progress_thread *thread);

/* The thread calls stand_in_serve(ep) for as long as the descriptor is readable. */
bool thread_watch(struct progress_thread *thread, int fd, struct weft_ep *ep);
void thread_unwatch(struct progress_thread *thread, int fd);

/* In between, it serves nobody. Afterwards it serves no endpoint that has ceased to be watched. */
void thread_pause(struct progress_thread *thread);
void thread_resume(struct progress_thread *thread);

/* During a pause. The thread calls stand_in_serve_last(ep) as it ends. */
void thread_enlist(struct progress_thread *thread, struct weft_ep *ep);

#endif
