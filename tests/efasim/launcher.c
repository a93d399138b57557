/* `weft efasim` on its own, so that the device can be tested without the rest of Weft. */
#include "../../tools/efasim/launch.h"

int main(int argc, char **argv)
{
    return efasim_command(argc, argv);
}
