/* Runs a command as if on another CI runner: machine [TRAIT]... -- COMMAND...
 * The kernel itself gives the changed answers, so the command cannot tell. */
#define _GNU_SOURCE
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STRANGER = 54321, PIDFD_GETFD = 438, CLONE3 = 435, LANDLOCK_CREATE = 444 };

static void check(int ok, const char *step) {
    if (ok) return;
    perror(step);
    exit(99);
}

/* Answers `call` with `verdict` when the argument, masked, has the value. */
static void answer(int call, int argument, unsigned mask, unsigned value, unsigned verdict) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16 + 8 * argument),
        BPF_STMT(BPF_ALU | BPF_AND, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ, value, 0, 1),
        BPF_STMT(BPF_RET, verdict),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof code / sizeof *code, code};
    check(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
    check(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "seccomp");
}

static void refuse(int call, int error) { answer(call, 0, 0, 0, SECCOMP_RET_ERRNO | error); }

/* As Docker's default profile does. */
static void container(void) {
    answer(SYS_clone, 0, CLONE_NEWUSER, CLONE_NEWUSER, SECCOMP_RET_ERRNO | EPERM);
    refuse(CLONE3, ENOSYS);
    refuse(SYS_unshare, EPERM);
    refuse(SYS_mount, EPERM);
    refuse(PIDFD_GETFD, EPERM);
}

static void write_map(const char *path, const char *format, int id) {
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    check(fd >= 0 && dprintf(fd, format, STRANGER, id) > 0, path);
}

static void stranger(void) {
    int uid = geteuid(), gid = getegid();
    if (uid == 0) {
        check(!setgroups(0, NULL) && !setgid(STRANGER) && !setuid(STRANGER), "setuid");
        check(!prctl(PR_SET_DUMPABLE, 1), "dumpable");
        return;
    }
    check(!unshare(CLONE_NEWUSER), "unshare");
    write_map("/proc/self/setgroups", "deny", 0);
    write_map("/proc/self/uid_map", "%d %d 1", uid);
    write_map("/proc/self/gid_map", "%d %d 1", gid);
}

static void skip_call_and_return(pid_t pid, long result) {
    struct user_regs_struct registers;
    struct iovec all = {&registers, sizeof registers};
    ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &all);
#ifdef __x86_64__
    registers.orig_rax = -1;
    registers.rax = result;
#else
    int none = -1;
    ptrace(PTRACE_SETREGSET, pid, NT_ARM_SYSTEM_CALL, &(struct iovec){&none, sizeof none});
    registers.regs[0] = result;
#endif
    ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &all);
}

/* A filter can only fail a call, so a tracer gives the older version. */
static void older_landlock(long abi) {
    long real = syscall(LANDLOCK_CREATE, 0, 0, 1);
    int ready[2], status;
    pid_t traced = getpid(), pid;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    check(!pipe2(ready, O_CLOEXEC), "pipe");
    if (fork()) {
        close(ready[1]);
        check(read(ready[0], &status, 1) == 1, "trace");
        answer(LANDLOCK_CREATE, 2, ~0u, 1, SECCOMP_RET_TRACE);
        return;
    }
    long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
    check(setsid() > 0 && !ptrace(PTRACE_SEIZE, traced, 0, options), "seize");
    check(write(ready[1], "", 1) == 1, "ready");
    for (int fd = 0; fd < 64; fd++) close(fd);
    while ((pid = waitpid(-1, &status, __WALL)) > 0) {
        if (!WIFSTOPPED(status)) continue;
        int event = status >> 16;
        if (event == PTRACE_EVENT_SECCOMP) skip_call_and_return(pid, abi < real ? abi : real);
        ptrace(PTRACE_CONT, pid, 0, event ? 0 : WSTOPSIG(status));
    }
    _exit(0);
}

int main(int count, char **words) {
    (void)count;
    for (words++; strcmp(*words, "--"); words++) {
        if (!strcmp(*words, "stranger")) stranger();
        else if (!strcmp(*words, "container")) container();
        /* Namespaces can be made, but a later step fails, as on Ubuntu 24.04. */
        else if (!strcmp(*words, "apparmor")) answer(SYS_ioctl, 1, ~0u, SIOCSIFFLAGS, SECCOMP_RET_ERRNO | EPERM);
        else if (!strcmp(*words, "no-landlock")) refuse(LANDLOCK_CREATE, ENOSYS);
        else if (!strcmp(*words, "no-sock-diag")) answer(SYS_sendto, 2, ~0u, 72, SECCOMP_RET_ERRNO | ENOENT);
        else if (!strncmp(*words, "abi=", 4)) older_landlock(atol(*words + 4));
        else check(0, *words);
    }
    execvp(words[1], words + 1);
    check(0, words[1]);
}
