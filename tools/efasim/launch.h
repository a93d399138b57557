#ifndef EFASIM_LAUNCH_H
#define EFASIM_LAUNCH_H

/* `weft efasim`. argv[0] is "efasim". Returns the exit status: the command's own, 1 if the device
 * cannot be set up, or 2 for bad usage. */
int efasim_command(int argc, char **argv);

#endif
