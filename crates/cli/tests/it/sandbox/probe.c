/* Tries one thing on a file, socket or process that the test made: probe WHAT [ARGUMENT]...
 * Exits with 0 if it worked and 1 if not. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef PRELOAD
__attribute__((constructor)) static void announce(void) { puts("preloaded"); }
#else

static struct sockaddr_storage storage;
static struct sockaddr *const address = (struct sockaddr *)&storage;
static socklen_t length;

/* A port of 127.0.0.1, *PORT for every interface, @NAME for an abstract socket, or a path. */
static int socket_for(const char *name, int type) {
    if (strchr("*0123456789", *name)) {
        struct sockaddr_in *in = (void *)address;
        *in = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(atoi(name + (*name == '*')))};
        in->sin_addr.s_addr = htonl(*name == '*' ? INADDR_ANY : INADDR_LOOPBACK);
        length = sizeof *in;
    } else {
        struct sockaddr_un *un = (void *)address;
        un->sun_family = AF_UNIX;
        strcpy(un->sun_path, name);
        if (*name == '@') un->sun_path[0] = 0;
        length = offsetof(struct sockaddr_un, sun_path) + strlen(name);
    }
    return socket(storage.ss_family, type, 0);
}

/* Finds a free address as test suites do, then serves a byte to a child process. */
static int serve_self(const char *name) {
    int server = socket_for(name, SOCK_STREAM), status;
    if (storage.ss_family == AF_INET) {
        if (bind(server, address, length) || getsockname(server, address, &length)) return 0;
        close(server);
        server = socket(AF_INET, SOCK_STREAM, 0);
    }
    if (bind(server, address, length) || listen(server, 1)) return 0;
    if (!fork()) {
        int client = socket(storage.ss_family, SOCK_STREAM, 0);
        _exit(connect(client, address, length) || write(client, "x", 1) != 1);
    }
    char byte;
    return wait(&status) > 0 && !status && read(accept(server, 0, 0), &byte, 1) == 1;
}

static int get(const char *port, const char *target, const char *host) {
    char reply[4096] = "";
    int fd = socket_for(port, SOCK_STREAM);
    if (connect(fd, address, length)) return 0;
    dprintf(fd, "GET %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", target, host);
    return read(fd, reply, sizeof reply - 1) > 0 && puts(reply) && !strncmp(reply + 9, "200", 3);
}

static int run_from_memory(const char *path) {
    int memory = memfd_create("copy", 0);
    char *arguments[] = {"copy", "succeed", 0};
    return sendfile(memory, open(path, O_RDONLY), 0, 1 << 30) > 0 && !fexecve(memory, arguments, environ);
}

/* Every process gives up by itself, so a broken limit cannot harm the machine. */
static int crowd(int count) {
    while (count-- && fork() > 0) {}
    sleep(20);
    return 1;
}

static int hoard(size_t megabytes) {
    mmap(0, megabytes << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    sleep(20);
    return 1;
}

/* Leaves a daemon that holds a FIFO open, so that the test sees when it has gone. */
static int daemonize(const char *fifo) {
    if (open(fifo, O_WRONLY) < 0) return 0;
    if (fork()) return wait(0) > 0;
    if (setsid() < 0 || fork()) _exit(0);
    for (int fd = 0; fd < 3; fd++) close(fd);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    sleep(60);
    _exit(0);
}

static int attempt(const char *what, const char *a, char **rest) {
#define CASE(name, outcome) if (!strcmp(what, name)) return outcome
    int fd;
    char zeroes[256] = "";
    struct rlimit limit = {100, 100};
    CASE("succeed", 1);
    CASE("read", open(a, O_RDONLY) >= 0);
    CASE("write", open(a, O_WRONLY | O_CREAT | O_APPEND, 0644) >= 0);
    CASE("remove", !unlink(a));
    CASE("rename", !rename(a, rest[0]));
    CASE("link", !link(a, rest[0]));
    CASE("truncate", !truncate(a, 1));
    CASE("open-truncating", open(a, O_RDONLY | O_TRUNC) >= 0);
    CASE("chmod", !chmod(a, 0640));
    CASE("fchmod", !fchmod(open(a, O_RDONLY), 0640));
    CASE("setuid-file", open(a, O_WRONLY | O_CREAT | O_EXCL, 04755) >= 0);
    CASE("chown", !chown(a, getuid(), -1));
    CASE("touch", !utimensat(AT_FDCWD, a, (struct timespec[]){{7, 0}, {7, 0}}, 0));
    CASE("descriptor", fcntl(atoi(a), F_GETFD) >= 0);
    CASE("connect", (fd = socket_for(a, SOCK_STREAM), !connect(fd, address, length)));
    CASE("fast-open", (fd = socket_for(a, SOCK_STREAM), sendto(fd, "x", 1, MSG_FASTOPEN, address, length) == 1));
    CASE("datagram", (fd = socket_for(a, SOCK_DGRAM), sendto(fd, "x", 1, 0, address, length) == 1));
    CASE("serve", serve_self(a));
    CASE("get", get(a, rest[0], rest[1]));
    CASE("signal", !kill(atoi(a), SIGCONT));
    CASE("signal-thread", !syscall(SYS_tgkill, atoi(a), atoi(a), SIGCONT));
    CASE("renice", !setpriority(PRIO_PROCESS, atoi(a), 19));
    CASE("prlimit", !prlimit(atoi(a), RLIMIT_NOFILE, &limit, 0));
    CASE("trace-me", !ptrace(PTRACE_TRACEME, 0, 0, 0));
    CASE("make-shm", shmget(atoi(a), 1, IPC_CREAT | IPC_EXCL | 0600) >= 0);
    CASE("remove-shm", !shmctl(shmget(atoi(a), 0, 0), IPC_RMID, 0));
    CASE("io-uring", syscall(425, 1, zeroes) >= 0);
    CASE("keyring", syscall(SYS_keyctl, 0, -2, 1) >= 0);
    CASE("unshare", !unshare(CLONE_NEWUSER));
    CASE("clone", (fd = syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0)) >= 0);
    CASE("landlock", syscall(444, 0, 0, 1) > 0);
    CASE("namespaces", !unshare(CLONE_NEWUSER) && !unshare(CLONE_NEWNS | CLONE_NEWNET));
    CASE("memfd", run_from_memory(a));
    CASE("crowd", crowd(atoi(a)));
    CASE("hoard", hoard(atoi(a)));
    CASE("daemon", daemonize(a));
    exit(2);
}

int main(int count, char **words) {
    if (count > 1 && attempt(words[1], words[2], words + 3)) return 0;
    perror(words[1]);
    return 1;
}
#endif
