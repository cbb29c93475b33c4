#ifndef CSV_H
#define CSV_H

#include <stddef.h>

/* Removes the line ending, if there is one. */
void csv_chomp(char *line);

/* Splits line in place and removes quoting. Returns the number of fields, which is at
 * least 1, or 0 if there are more than capacity. */
size_t csv_split(char *line, char delimiter, char **fields, size_t capacity);

#endif
