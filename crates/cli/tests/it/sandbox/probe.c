/* Tries one thing on a file, socket or process that the test made: probe WHAT [ARGUMENT]...
 * Exits with 0 if it worked and 1 if not. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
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
        length = *name == '@' ? offsetof(struct sockaddr_un, sun_path) + strlen(name) : sizeof *un;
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

static int arrives(int fd, int milliseconds) { return poll(&(struct pollfd){fd, POLLIN}, 1, milliseconds) == 1; }

/* Sends a byte in each of five ways, and counts those that seemed to work. */
static int send_every_way(int fd) {
    struct mmsghdr several = {{.msg_name = address, .msg_namelen = length, .msg_iov = &(struct iovec){"x", 1}, .msg_iovlen = 1}};
    int sent = sendto(fd, "x", 1, 0, address, length) == 1;
    sent += sendmsg(fd, &several.msg_hdr, 0) == 1;
    sent += sendmmsg(fd, &several, 1, 0) == 1;
    connect(fd, address, length);
    sent += write(fd, "x", 1) == 1;
    connect(fd, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr));
    return sent + (sendmsg(fd, &several.msg_hdr, 0) == 1);
}

/* Datagrams to a socket of its own, and over UDP an answer to the sender. */
static int echo(const char *name) {
    char byte;
    int server = socket_for(name, SOCK_DGRAM), client = socket(storage.ss_family, SOCK_DGRAM, 0);
    if (bind(server, address, length) || getsockname(server, address, &length) || send_every_way(client) != 5) return 0;
    for (int count = 0; count < 5; count++)
        if (!arrives(server, 9000) || recvfrom(server, &byte, 1, 0, address, &length) != 1) return 0;
    return storage.ss_family == AF_UNIX || (sendto(server, "y", 1, 0, address, length) == 1 && arrives(client, 9000));
}

static int pair(void) {
    int ends[2];
    char bytes[8];
    return !socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) && write(ends[0], "a", 1) + write(ends[0], "b", 1) == 2
        && read(ends[1], bytes, sizeof bytes) == 1;
}

/* A server on a port that others of the same user may share. */
static int sharing(const char *kind, const char *port) {
    int type = *kind == 's' ? SOCK_STREAM : SOCK_DGRAM, fd = socket_for(port, type);
    setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int));
    if (bind(fd, address, length) || getsockname(fd, address, &length)) return -1;
    return type == SOCK_STREAM && listen(fd, 64) ? -1 : fd;
}

/* For what is kept until the input closes. */
static int wait_for_the_test(void) { return !fflush(stdout) && getchar(); }

static int hold_port(const char *kind) {
    int fd = sharing(kind, "0");
    printf("%d\n", ntohs(((struct sockaddr_in *)address)->sin_port));
    return fd >= 0 && wait_for_the_test() && puts(arrives(fd, 0) ? "reached" : "untouched");
}

/* With a socket of its own on the port, tries to reach the other one there. */
static int share_port(const char *kind, const char *port) {
    int own = sharing(kind, port);
    if (own < 0) return 0;
    for (int count = 0; count < 30; count++) {
        int fd = socket(AF_INET, *kind == 's' ? SOCK_STREAM : SOCK_DGRAM, 0);
        /* Were ours to stay, the kernel would prefer it. */
        if (count == 15) close(own);
        if (!connect(fd, address, length)) send(fd, "x", 1, MSG_NOSIGNAL);
    }
    return 1;
}

/* A client that tries before its server is up, calls that are repeated, and the end of the stream. */
static int local_stream(const char *name, int type) {
    char byte;
    int server = socket_for(name, type), client = socket(AF_UNIX, type, 0), on = 1;
    if (setsockopt(client, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) || bind(server, address, length)) return 0;
    if (!connect(client, address, length) || errno != ECONNREFUSED) return 0;
    if (listen(server, 1) || listen(server, 2) || connect(client, address, length)) return 0;
    if (!connect(client, address, length) || errno != EISCONN) return 0;
    if (getsockopt(client, SOL_SOCKET, SO_PASSCRED, &on, &(socklen_t){sizeof on}) || !on) return 0;
    int accepted = accept(server, 0, 0);
    return !close(client) && arrives(accepted, 9000) && !read(accepted, &byte, 1);
}

static int pass(int through, const int *fds, int count) {
    struct {
        struct cmsghdr header;
        int fds[2];
    } rights = {{.cmsg_len = CMSG_LEN(count * sizeof *fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(rights.fds, fds, count * sizeof *fds);
    struct msghdr message = {.msg_iov = &(struct iovec){"x", 1}, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    return sendmsg(through, &message, 0) == 1;
}

/* A connection with data that is never read, whose last close waits for ten minutes. */
static int lingering(void) {
    static char filling[1 << 16];
    int server = socket_for("0", SOCK_STREAM), client = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(server, address, length) || getsockname(server, address, &length) || listen(server, 1)) return -1;
    if (connect(client, address, length)) return -1;
    while (send(client, filling, sizeof filling, MSG_DONTWAIT) > 0) {}
    return setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 600}, sizeof(struct linger)) ? -1 : client;
}

/* Leaves that close to the keeper: alone, behind another descriptor, and queued in a socket. */
static int hand_over_lingering(const char *protocol) {
    int fds[] = {lingering(), 0, lingering(), lingering()}, ends[2];
    int keeper = socket(AF_UNIX, SOCK_SEQPACKET, atoi(protocol));
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || !pass(ends[0], fds + 3, 1)) return 0;
    if (!pass(keeper, fds, 1) || !pass(keeper, fds + 1, 2) || !pass(keeper, ends + 1, 1)) return 0;
    if (close(fds[0]) || close(fds[2]) || close(fds[3]) || close(ends[1])) return 0;
    /* The servers stay, or the connections would be reset. */
    if (!fork()) _exit(sleep(60));
    return 1;
}

/* Three processes hold as many sockets as they can get. */
static int hoard_sockets(void) {
    for (int count = 0; count < 3; count++) {
        int first = socket(AF_INET, SOCK_STREAM, 0), last = first, next;
        while ((next = socket(AF_INET, SOCK_STREAM, 0)) >= 0) last = next;
        if (!fork()) _exit(sleep(60));
        while (first >= 0 && first <= last) close(first++);
    }
    return 1;
}

static int new_terminal(void) {
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    return master < 0 || grantpt(master) || unlockpt(master) ? -1 : master;
}

static int own_terminal(void) {
    int master = new_terminal(), ends[] = {open(ptsname(master), O_RDWR), ioctl(master, TIOCGPTPEER, O_RDWR)};
    char bytes[8];
    for (int index = 0; index < 2; index++)
        if (write(ends[index], "x", 1) != 1 || read(master, bytes, sizeof bytes) != 1) return 0;
    return 1;
}

/* As Python's `multiprocessing` does. */
static int semaphore(void) {
    sem_t *made = sem_open("/probe", O_CREAT | O_EXCL, 0600, 0);
    if (made == SEM_FAILED || shm_open("/probe", O_RDWR | O_CREAT, 0600) < 0) return 0;
    if (!fork()) _exit(sem_post(sem_open("/probe", 0)));
    return wait(0) > 0 && !sem_trywait(made) && !sem_unlink("/probe") && !shm_unlink("/probe");
}

static int use_shm(int id) { return shmat(id, 0, 0) != (void *)-1; }
static int use_sem(int id) { return !semop(id, &(struct sembuf){0, 1, 0}, 1) && semctl(id, 0, GETVAL) > 0; }
static int use_msg(int id) { return !msgsnd(id, (long[]){1, 0}, 1, 0); }

static int scan_shm(void) {
    struct shmid_ds found;
    for (int index = 0; index < 4096; index++)
        if (shmctl(index, SHM_STAT, &found) >= 0) return 1;
    return 0;
}

static int hold_ipc(void) {
    int memory = shmget(IPC_PRIVATE, 1, 0600), semaphores = semget(IPC_PRIVATE, 1, 0600), queue = msgget(IPC_PRIVATE, 0600);
    printf("%d %d %d\n", memory, semaphores, queue);
    wait_for_the_test();
    return !(shmctl(memory, IPC_RMID, 0) | semctl(semaphores, 0, IPC_RMID) | msgctl(queue, IPC_RMID, 0));
}

/* Leaves its objects behind, and prints a size by which to know the segment. */
static int own_ipc(void) {
    struct timeval now;
    gettimeofday(&now, 0);
    int size = 70001 + now.tv_usec, id = shmget(7, size, IPC_CREAT | IPC_EXCL | 0600);
    return printf("%d\n", size) && use_shm(id) && shmget(7, 0, 0) == id && shmget(7, 1, IPC_CREAT | IPC_EXCL) < 0
        && use_sem(semget(7, 1, IPC_CREAT | 0600)) && use_msg(msgget(IPC_PRIVATE, 0600));
}

static void ignore(int signal) { (void)signal; }

static int interrupted(const char *path) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, 0);
    for (int count = 0; count < 1000; count++)
        if (chmod(path, 0600) || close(socket(AF_INET, SOCK_STREAM, 0))) return 0;
    return 1;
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
    CASE("every-send", send_every_way(socket_for(a, SOCK_DGRAM)));
    CASE("echo", echo(a));
    CASE("pair", pair());
    CASE("hold-port", hold_port(a));
    CASE("share-port", share_port(a, rest[0]));
    CASE("interfaces", if_nameindex() && !getifaddrs(&(struct ifaddrs *){0}));
    CASE("terminal", open(a, O_RDWR) >= 0);
    CASE("own-terminal", own_terminal());
    CASE("hold-terminal", (fd = new_terminal()) >= 0 && puts(ptsname(fd)) && wait_for_the_test());
    CASE("semaphore", semaphore());
    CASE("use-shm", use_shm(atoi(a)));
    CASE("use-sem", use_sem(atoi(a)));
    CASE("use-msg", use_msg(atoi(a)));
    CASE("scan-shm", scan_shm());
    CASE("hold-ipc", hold_ipc());
    CASE("own-ipc", own_ipc());
    CASE("attribute", !setxattr(a, "user.probe", "x", 1, 0) && getxattr(a, "user.probe", zeroes, 9) == 1 && !removexattr(a, "user.probe"));
    CASE("interrupted", interrupted(a));
    CASE("serve", serve_self(a));
    CASE("local-stream", local_stream(a, SOCK_STREAM));
    CASE("local-packets", local_stream(a, SOCK_SEQPACKET));
    CASE("bare-listen", (fd = socket_for(a, SOCK_STREAM), !bind(fd, address, length) && !syscall(SYS_listen, fd, 1)));
    CASE("bare-connect", (fd = socket_for(a, SOCK_STREAM), !syscall(SYS_connect, fd, address, length)));
    CASE("pass-off-input", (listen(0, 1), fd = socket_for(a, SOCK_STREAM), !connect(fd, address, length)));
    CASE("hand-over-lingering", hand_over_lingering(a));
    CASE("hoard-sockets", hoard_sockets());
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
