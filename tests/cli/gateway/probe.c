/* Tries one thing that a shell cannot, and exits 0 if it worked. */
#define _GNU_SOURCE
#include <linux/keyctl.h>
#include <sched.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

int main(int count, char **words) {
    const char *what = words[1], *argument = words[count - 1];
    if (!strcmp(what, "connect")) {
        struct sockaddr_un to = {AF_UNIX};
        strncpy(to.sun_path, argument, sizeof to.sun_path - 1);
        if (*argument == '@') to.sun_path[0] = 0;
        socklen_t len = offsetof(struct sockaddr_un, sun_path) + strlen(argument);
        return connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&to, len) != 0;
    }
    if (!strcmp(what, "make-shm")) return shmget(atoi(argument), 4096, IPC_CREAT | 0666) < 0;
    if (!strcmp(what, "shm")) return shmget(atoi(argument), 0, 0) < 0;
    if (!strcmp(what, "drop-shm")) return shmctl(shmget(atoi(argument), 0, 0), IPC_RMID, 0) != 0;
    if (!strcmp(what, "keyring"))
        return syscall(SYS_add_key, "user", "fake", "fake", 4, KEY_SPEC_PROCESS_KEYRING) < 0;
    if (!strcmp(what, "nest")) return unshare(CLONE_NEWUSER) != 0;
    if (!strcmp(what, "uncover")) return umount2("/proc", MNT_DETACH) != 0;
    return 2;
}
