#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "csv.h"

enum { MAX_FIELDS = 64 };

static int usage(void) {
    fputs("usage: csvcut [-d DELIMITER] COLUMN\n", stderr);
    return 2;
}

static int cut(size_t column, char delimiter) {
    char *line = NULL, *fields[MAX_FIELDS];
    size_t size = 0;
    int status = 0;
    while (getline(&line, &size, stdin) != -1) {
        csv_chomp(line);
        size_t count = csv_split(line, delimiter, fields, MAX_FIELDS);
        if (count == 0) {
            fputs("csvcut: too many fields\n", stderr);
            status = 1;
            break;
        }
        puts(column <= count ? fields[column - 1] : "");
    }
    free(line);
    return status;
}

int main(int argc, char **argv) {
    char delimiter = ',';
    int option;
    while ((option = getopt(argc, argv, "d:")) != -1) {
        switch (option) {
        case 'd':
            if (strlen(optarg) != 1) return usage();
            delimiter = optarg[0];
            break;
        default:
            return usage();
        }
    }
    if (optind != argc - 1) return usage();
    char *rest;
    long column = strtol(argv[optind], &rest, 10);
    if (*rest || column < 1) return usage();
    return cut((size_t)column, delimiter);
}
