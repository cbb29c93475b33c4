// Preloaded into a program on x86-64, prints which of the functions in the file `offsets` it runs.
// Each begins with a breakpoint, which is taken out at its first hit.
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { BREAKPOINT = 0xcc, PAGE = 4096 };
static unsigned char *base, *original;
static int hits;

static int make_writable(struct dl_phdr_info *program, size_t size, void *unused) {
  base = (unsigned char *)program->dlpi_addr;
  for (const Elf64_Phdr *part = program->dlpi_phdr; part < program->dlpi_phdr + program->dlpi_phnum; part++) {
    if (part->p_type != PT_LOAD || !(part->p_flags & PF_X)) continue;
    size_t start = part->p_vaddr / PAGE * PAGE, end = part->p_vaddr + part->p_memsz;
    original = calloc(end, 1);
    if (mprotect(base + start, end - start, PROT_READ | PROT_WRITE | PROT_EXEC)) abort();
  }
  // The first object is the program; the rest are libraries.
  return 1;
}

static void on_hit(int signal, siginfo_t *info, void *context) {
  size_t offset = (unsigned char *)--((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] - base;
  base[offset] = original[offset];
  dprintf(hits, "%016zx\n", offset);
}

__attribute__((constructor)) static void set_breakpoints(void) {
  dl_iterate_phdr(make_writable, NULL);
  hits = open("hits", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_hit, .sa_flags = SA_SIGINFO}, NULL);
  FILE *offsets = fopen("offsets", "re");
  for (size_t offset; fscanf(offsets, "%zx", &offset) == 1;) {
    original[offset] = base[offset];
    base[offset] = BREAKPOINT;
  }
}
