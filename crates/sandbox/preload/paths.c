/* Paths that a mount would have led elsewhere: temporary folders, terminals and tools' settings. */
#include "hook.h"
#include <semaphore.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* The supervisor writes over this in its copy of the library. An entry is a letter for its kind, a
 * key and a value, each text with its terminator. The kinds are in `src/preload.rs`. */
static const char TABLE[16384] = "@the supervisor's table@";

static const char *first_entry(void) {
    const char *entry = TABLE;
    __asm__("" : "+r"(entry)); /* The compiler must not know what is there. */
    return entry;
}
static const char *value_of(const char *entry) { return entry + strlen(entry) + 1; }
#define EACH(entry) (const char *entry = first_entry(); *entry; entry = value_of(value_of(entry)))

const char *look_up(char kind, const char *key) {
    for EACH(entry)
        if (*entry == kind && !strcmp(entry + 1, key)) return value_of(entry);
    return 0;
}

/* The first entry that names a folder on `path` decides. One with no value leaves it alone. */
static const char *folder_entry(const char *path) {
    if (!path || *path != '/') return 0;
    for EACH(entry) {
        if (*entry != 'F') break;
        size_t length = strlen(entry + 1);
        if (!strncmp(path, entry + 1, length) && (!path[length] || path[length] == '/'))
            return *value_of(entry) ? entry : 0;
    }
    return 0;
}

size_t redirected_size(const char *path) {
    const char *entry = folder_entry(path);
    return entry && strlen(path) < PATH_MAX ? strlen(value_of(entry)) + strlen(path) : 0;
}

char *redirect_into(char *room, const char *path) {
    const char *entry = folder_entry(path);
    return strcat(strcpy(room, value_of(entry)), path + strlen(entry + 1));
}

long call_to_the_end(struct original *original, const long *a) {
    long result;
    while (FAILED(result = call(original, a), EINTR)) {}
    return result;
}

/* Which arguments are paths, and whether the keeper answers the call. */
enum { A = 1, B = 2, C = 4, D = 8, BROKERED = 16 };

static long plain(struct original *original, long *a, int traits) {
    for (int index = 0; index < 4; index++)
        if (traits & 1 << index) REDIRECT(a[index]);
    return traits & BROKERED ? call_to_the_end(original, a) : call(original, a);
}
#define PLAIN(name, traits) HOOK(name, plain, traits)
#define AND_64(name, traits) PLAIN(name, traits) PLAIN(name##64, traits)

AND_64(stat, A) AND_64(lstat, A) AND_64(fstatat, B) PLAIN(statx, B)
AND_64(__xstat, B) AND_64(__lxstat, B) AND_64(__fxstatat, C)
AND_64(statfs, A) AND_64(statvfs, A) PLAIN(pathconf, A)
PLAIN(access, A) PLAIN(eaccess, A) PLAIN(euidaccess, A) PLAIN(faccessat, B)
PLAIN(readlink, A) PLAIN(__readlink_chk, A) PLAIN(readlinkat, B) PLAIN(__readlinkat_chk, B)
PLAIN(realpath, A) PLAIN(__realpath_chk, A) PLAIN(canonicalize_file_name, A)
PLAIN(opendir, A) AND_64(scandir, A) AND_64(ftw, A) AND_64(nftw, A)
AND_64(creat, A) AND_64(freopen, A) PLAIN(mkdir, A) PLAIN(mkdirat, B)
PLAIN(mkfifo, A) PLAIN(mkfifoat, B) PLAIN(mknod, A) PLAIN(mknodat, B) PLAIN(__xmknod, B)
PLAIN(link, A | B) PLAIN(linkat, B | D) PLAIN(symlink, A | B) PLAIN(symlinkat, A | C)
PLAIN(unlink, A) PLAIN(unlinkat, B) PLAIN(rmdir, A) PLAIN(remove, A)
PLAIN(getxattr, A) PLAIN(lgetxattr, A) PLAIN(listxattr, A) PLAIN(llistxattr, A)
PLAIN(inotify_add_watch, B) PLAIN(ftok, A)
PLAIN(posix_spawn_file_actions_addopen, C) PLAIN(posix_spawn_file_actions_addchdir_np, B)

PLAIN(chmod, A | BROKERED) PLAIN(lchmod, A | BROKERED) PLAIN(fchmodat, B | BROKERED)
PLAIN(chown, A | BROKERED) PLAIN(lchown, A | BROKERED) PLAIN(fchownat, B | BROKERED)
PLAIN(utime, A | BROKERED) PLAIN(utimes, A | BROKERED) PLAIN(lutimes, A | BROKERED)
PLAIN(utimensat, B | BROKERED) PLAIN(futimesat, B | BROKERED) AND_64(truncate, A | BROKERED)
PLAIN(setxattr, A | BROKERED) PLAIN(lsetxattr, A | BROKERED) PLAIN(fsetxattr, BROKERED)
PLAIN(removexattr, A | BROKERED) PLAIN(lremovexattr, A | BROKERED) PLAIN(fremovexattr, BROKERED)
PLAIN(fchmod, BROKERED) PLAIN(fchown, BROKERED) PLAIN(futimens, BROKERED) PLAIN(futimes, BROKERED)
PLAIN(setsockopt, BROKERED) PLAIN(getifaddrs, BROKERED)
PLAIN(kill, BROKERED) PLAIN(killpg, BROKERED) PLAIN(sigqueue, BROKERED) AND_64(prlimit, BROKERED)
PLAIN(setpriority, BROKERED) PLAIN(sched_setaffinity, BROKERED) PLAIN(sched_setscheduler, BROKERED)
PLAIN(shmget, BROKERED) PLAIN(shmat, BROKERED) PLAIN(shmctl, BROKERED) PLAIN(semget, BROKERED)
PLAIN(semctl, BROKERED) PLAIN(msgget, BROKERED) PLAIN(msgctl, BROKERED)
PLAIN(openpty, BROKERED) PLAIN(forkpty, BROKERED)

/* `mkdir -p` walks to /var/tmp one name at a time. */
static long change_folder(struct original *original, long *a) {
    char here[sizeof "/var/tmp"];
    long result = plain(original, a, A);
    int before = errno, is_short = !(int)result && getcwd(here, sizeof here);
    errno = before;
    return is_short && redirected_size(here) ? plain(original, (long[7]){(long)here}, A) : result;
}
HOOK(chdir, change_folder)

/* libuv, for one, makes these calls by number. */
__attribute__((visibility("default"))) long hook_syscall(long, long, long, long, long, long, long)
    __asm__("syscall");
long hook_syscall(long number, long a, long b, long c, long d, long e, long f) {
    static struct original original = {"syscall", 0};
    int has_path = number == SYS_statx || number == SYS_openat || number == SYS_newfstatat;
    return plain(&original, (long[]){number, a, b, c, d, e, f}, has_path ? C : 0);
}

/* The keeper is asked only about a terminal that is opened to read and write. */
static int open_terminal(const char *path, int flags) {
    int fd, asked = O_RDWR | O_NOCTTY | (flags & (O_CLOEXEC | O_NONBLOCK));
    while (FAILED(fd = syscall(SYS_openat, AT_FDCWD, path, asked), EINTR)) {}
    if (fd >= 0 && !(flags & O_NOCTTY) && (flags & O_ACCMODE) != O_WRONLY) ioctl(fd, TIOCSCTTY, 0);
    return fd;
}

/* After a refusal: a terminal of the sandbox's own, or what stands in for a tool's settings. */
__attribute__((noinline)) static int open_instead(const char *path, int flags) {
    char real[PATH_MAX];
    int fd = -1;
    if (realpath(path, real)) {
        const char *blank = (flags & O_ACCMODE) == O_RDONLY ? look_up('S', real) : 0;
        if (blank) fd = syscall(SYS_openat, AT_FDCWD, blank, flags & O_CLOEXEC);
        if (!strncmp(real, "/dev/pts/", 9)) fd = open_terminal(real, flags);
    }
    if (fd < 0) errno = EACCES;
    return fd;
}

static long open_file(struct original *original, long *a, int at) {
    REDIRECT(a[at]);
    const char *path = (const char *)a[at];
    int flags = a[at + 1], brokered = (flags & (O_ACCMODE | O_CREAT)) == O_RDWR;
    long result = brokered ? call_to_the_end(original, a) : call(original, a);
    if (FAILED(result, EACCES) && *path == '/') return open_instead(path, flags);
    /* A terminal that the keeper opened has not become the caller's own, as it would have. */
    if ((int)result >= 0 && brokered && !(flags & O_NOCTTY) && !strncmp(path, "/dev/pts/", 9)) ioctl(result, TIOCSCTTY, 0);
    return result;
}
HOOK(open, open_file, 0) HOOK(open64, open_file, 0) HOOK(__open_2, open_file, 0) HOOK(__open64_2, open_file, 0)
HOOK(openat, open_file, 1) HOOK(openat64, open_file, 1) HOOK(__openat_2, open_file, 1) HOOK(__openat64_2, open_file, 1)

static long open_stream(struct original *original, long *a) {
    REDIRECT(a[0]);
    const char *mode = (const char *)a[1];
    long stream;
    while (!(stream = call(original, a)) && errno == EINTR && strchr(mode, '+')) {}
    if (stream || errno != EACCES) return stream;
    int flags = (*mode == 'r' && !strchr(mode, '+') ? O_RDONLY : O_RDWR) | (strchr(mode, 'e') ? O_CLOEXEC : 0);
    int fd = open_instead((const char *)a[0], flags | O_NOCTTY);
    return fd < 0 ? 0 : (long)fdopen(fd, mode);
}
HOOK(fopen, open_stream) HOOK(fopen64, open_stream)

/* These fill in the end of the caller's template, and `mkdtemp` gives that template back. */
static long make_temporary(struct original *original, long *a) {
    char *template = (char *)a[0];
    REDIRECT(a[0]);
    long result = call(original, a);
    if (a[0] == (long)template) return result;
    strcpy(strrchr(template, '/'), strrchr((char *)a[0], '/'));
    return result == a[0] ? (long)template : result;
}
#define TEMPORARY(name) HOOK(name, make_temporary) HOOK(name##64, make_temporary)
TEMPORARY(mkstemp) TEMPORARY(mkostemp) TEMPORARY(mkstemps) TEMPORARY(mkostemps) HOOK(mkdtemp, make_temporary)

/* The C library opens the files of the remaining functions itself, past every hook. */
static long nameless_file(struct original *original, long *a) {
    char path[] = "/tmp/tmpfXXXXXX";
    int fd = mkstemp(path);
    return fd < 0 ? call(original, a) : (unlink(path), (long)fdopen(fd, "w+"));
}
HOOK(tmpfile, nameless_file) HOOK(tmpfile64, nameless_file)

enum { SHARED_PATH = NAME_MAX + 16 };

static char *shared_path(char *room, const char *prefix, const char *name) {
    name += strspn(name, "/");
    if (!*name || strchr(name, '/')) return errno = EINVAL, (char *)0;
    if (strlen(name) > NAME_MAX) return errno = ENAMETOOLONG, (char *)0;
    return strcat(strcat(strcpy(room, "/dev/shm/"), prefix), name);
}

static long open_memory(struct original *original, long *a) {
    (void)original;
    char room[SHARED_PATH], *path = shared_path(room, "", (const char *)a[0]);
    return path ? open(path, a[1] | O_NOFOLLOW | O_CLOEXEC, a[2]) : -1;
}
HOOK(shm_open, open_memory)

static long remove_shared(struct original *original, long *a, const char *prefix) {
    (void)original;
    char room[SHARED_PATH], *path = shared_path(room, prefix, (const char *)a[0]);
    return path ? unlink(path) : -1;
}
HOOK(shm_unlink, remove_shared, "") HOOK(sem_unlink, remove_shared, "sem.")

/* Under another name until it has its value, so that no other process sees it half made. */
static int create_semaphore(const char *path, mode_t mode, unsigned value) {
    static struct original init = {"sem_init", 0};
    char draft[] = "/dev/shm/sem.XXXXXX";
    sem_t semaphore = {0};
    if ((int)call(&init, (long[7]){(long)&semaphore, 1, value})) return -1;
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0) return -1;
    int made = write(fd, &semaphore, sizeof semaphore) == sizeof semaphore
        && (mode == 0600 || !fchmod(fd, mode)) && !link(draft, path);
    int error = errno;
    unlink(draft);
    return made ? fd : (close(fd), errno = error, -1);
}

static long open_semaphore(struct original *original, long *a) {
    (void)original;
    char room[SHARED_PATH], *path = shared_path(room, "sem.", (const char *)a[0]);
    if (!path) return (long)SEM_FAILED;
    int flags = a[1], fd = flags & O_CREAT ? create_semaphore(path, a[2] & 0777, a[3]) : -1;
    if (!(flags & O_CREAT) || (FAILED(fd, EEXIST) && !(flags & O_EXCL))) fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0) return (long)SEM_FAILED;
    void *semaphore = mmap(0, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return (long)(semaphore == MAP_FAILED ? SEM_FAILED : semaphore);
}
HOOK(sem_open, open_semaphore)

static long close_semaphore(struct original *original, long *a) {
    (void)original;
    return munmap((void *)a[0], sizeof(sem_t));
}
HOOK(sem_close, close_semaphore)
