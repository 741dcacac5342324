/* A descriptor that stays open for long. The host may close it, as daemons do, and its number may
 * then be a file of the host's own. */
#ifndef EMI_OBSERVE_DESCRIPTOR_H
#define EMI_OBSERVE_DESCRIPTOR_H

#include <stdbool.h>
#include <sys/stat.h>

typedef struct emi_descriptor {
    int number;
    dev_t device;
    ino_t inode;
} emi_descriptor;

/* Takes the result of an open(). On failure, errno says why. */
static inline bool emi_descriptor_keep(emi_descriptor *kept, int number)
{
    struct stat file;
    if (number < 0 || fstat(number, &file) != 0)
        return false;
    *kept = (emi_descriptor){number, file.st_dev, file.st_ino};
    return true;
}

/* Safe in a signal handler. */
static inline bool emi_descriptor_is_ours(const emi_descriptor *kept)
{
    emi_descriptor now;
    return emi_descriptor_keep(&now, kept->number) && now.device == kept->device &&
           now.inode == kept->inode;
}

#endif
