#include "csv.h"

#include <string.h>

void csv_chomp(char *line) {
    size_t length = strlen(line);
    if (length > 0 && line[length - 1] == '\n') line[--length] = '\0';
    if (length > 0 && line[length - 1] == '\r') line[--length] = '\0';
}

size_t csv_split(char *line, char delimiter, char **fields, size_t capacity) {
    size_t count = 0;
    char *in = line, *out = line;
    for (;;) {
        if (count == capacity) return 0;
        fields[count++] = out;
        int quoted = 0;
        for (; *in && (quoted || *in != delimiter); in++) {
            if (*in != '"') *out++ = *in;
            else if (quoted && in[1] == '"') *out++ = *in++;
            else quoted = !quoted;
        }
        char end = *in++;
        *out++ = '\0';
        if (!end) return count;
    }
}
