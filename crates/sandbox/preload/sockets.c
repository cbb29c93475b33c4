/* Local stream sockets, sockets in the temporary folders, and datagrams.
 *
 * The kernel fails every send on a datagram socket with EPIPE. The keeper sends in its place, but
 * is asked only about a `sendto` that has an address, so the other ways are turned into that.
 * OWN_SOCKET, HANDOVER and PATH_LENGTH come from `src/marks.rs`. */
#include "hook.h"
#include <stddef.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>

static int option(int fd, int name) {
    int value = -1, before = errno;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return errno = before, value;
}

static int is_stream(int type) { return (type & 0xf) == SOCK_STREAM || (type & 0xf) == SOCK_SEQPACKET; }

static long create(struct original *original, long *a) {
    if ((int)a[0] == AF_UNIX && is_stream(a[1]) && !(int)a[2]) a[2] = OWN_SOCKET;
    return call_to_the_end(original, a);
}
HOOK(socket, create)

/* The keeper needs a copy of a socket that it did not make. */
static int hand_over(int fd) {
    if (option(fd, SO_DOMAIN) != AF_UNIX || !is_stream(option(fd, SO_TYPE))) return 0;
    struct {
        struct cmsghdr header;
        int fd;
    } rights = {{.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}, fd};
    struct msghdr message = {.msg_control = &rights, .msg_controllen = sizeof rights};
    long keeper, sent;
    while (FAILED(keeper = syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET, HANDOVER), EINTR)) {}
    if (keeper < 0) return -1;
    while (FAILED(sent = syscall(SYS_sendmsg, keeper, &message, MSG_NOSIGNAL), EINTR)) {}
    syscall(SYS_close, keeper);
    return sent;
}

enum { BIND, OTHER };

static long with_address(struct original *original, long *a, int at, int use) {
    const struct sockaddr_un *given = (const void *)a[at];
    struct sockaddr_un moved = {.sun_family = AF_UNIX};
    char path[sizeof moved.sun_path + 1] = "";
    size_t length = (socklen_t)a[at + 1], start = offsetof(struct sockaddr_un, sun_path);
    if (given && length > start && length <= sizeof moved && given->sun_family == AF_UNIX)
        memcpy(path, given->sun_path, length - start);
    if (!*path) return call_to_the_end(original, a);
    size_t size = redirected_size(path);
    const char *real = size ? redirect_into(alloca(size), path) : path;
    if (strlen(real) > sizeof moved.sun_path) return errno = ENAMETOOLONG, -1;
    memcpy(moved.sun_path, real, strlen(real));
    a[at] = (long)&moved;
    a[at + 1] = use == BIND && !moved.sun_path[PATH_LENGTH - start] ? PATH_LENGTH : sizeof moved;
    return call_to_the_end(original, a);
}
HOOK(bind, with_address, 1, BIND)

static long connect_to(struct original *original, long *a) {
    return hand_over(a[0]) ? -1 : with_address(original, a, 1, OTHER);
}
HOOK(connect, connect_to)

static long serve(struct original *original, long *a) { return hand_over(a[0]) ? -1 : call_to_the_end(original, a); }
HOOK(listen, serve)

/* A pair of this type keeps messages apart too, and can reach nothing but its other end. */
static long pair(struct original *original, long *a) {
    if ((int)a[0] == AF_UNIX && (a[1] & 0xf) == SOCK_DGRAM) a[1] += SOCK_SEQPACKET - SOCK_DGRAM;
    return call(original, a);
}
HOOK(socketpair, pair)

static int needs_keeper(long result, int fd) {
    return result == -1 && errno == EPIPE && option(fd, SO_TYPE) == SOCK_DGRAM;
}

static long send_again(int fd, const struct msghdr *message, int flags) {
    struct sockaddr_storage peer;
    struct sockaddr *to = message->msg_name;
    socklen_t length = message->msg_namelen;
    if (!to || !length) {
        to = (struct sockaddr *)&peer, length = sizeof peer;
        if (getpeername(fd, to, &length)) return errno = EDESTADDRREQ, -1;
    }
    /* The keeper cannot pass descriptors on. */
    if (to->sa_family == AF_UNIX && message->msg_controllen) return errno = EOPNOTSUPP, -1;
    const struct iovec *parts = message->msg_iov;
    if (message->msg_iovlen == 1) return sendto(fd, parts->iov_base, parts->iov_len, flags, to, length);
    size_t size = 0, count = message->msg_iovlen;
    for (size_t index = 0; index < count; index++) size += parts[index].iov_len;
    char *whole = mmap(0, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *end = whole;
    if (whole == MAP_FAILED) return -1;
    for (size_t index = 0; index < count; index++) end = mempcpy(end, parts[index].iov_base, parts[index].iov_len);
    long sent = sendto(fd, whole, size, flags, to, length);
    munmap(whole, size + 1);
    return sent;
}

enum { BYTES, BYTES_AND_FLAGS, PARTS, MESSAGE };

static long send_data(struct original *original, long *a, int form) {
    long result = call(original, a);
    if (!needs_keeper(result, a[0])) return result;
    if (form == MESSAGE) return send_again(a[0], (const void *)a[1], a[2]);
    struct iovec only = {(void *)a[1], a[2]};
    struct msghdr message = {.msg_iov = &only, .msg_iovlen = 1};
    if (form == PARTS) message.msg_iov = (void *)a[1], message.msg_iovlen = (int)a[2];
    return send_again(a[0], &message, form == BYTES_AND_FLAGS ? a[3] : 0);
}
HOOK(write, send_data, BYTES) HOOK(send, send_data, BYTES_AND_FLAGS)
HOOK(writev, send_data, PARTS) HOOK(sendmsg, send_data, MESSAGE)

static long send_to(struct original *original, long *a) {
    return a[4] && (socklen_t)a[5] ? with_address(original, a, 4, OTHER) : send_data(original, a, BYTES_AND_FLAGS);
}
HOOK(sendto, send_to)

static long send_several(struct original *original, long *a) {
    long result = (int)call(original, a);
    if (!needs_keeper(result, a[0])) return result;
    struct mmsghdr *messages = (void *)a[1];
    unsigned count = 0;
    while (count < (unsigned)a[2] && (result = send_again(a[0], &messages[count].msg_hdr, a[3])) >= 0)
        messages[count++].msg_len = result;
    return count ? (long)count : -1;
}
HOOK(sendmmsg, send_several)
