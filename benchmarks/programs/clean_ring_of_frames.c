#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SLOTS 300

int main(void) {
    static char *ring[SLOTS];
    long total = 0;
    for (int frame = 0; frame < 2200; frame++) {
        size_t size = 30000 + rand() % 20000;
        char **slot = &ring[frame % SLOTS];
        free(*slot);
        *slot = memset(malloc(size), frame, size);
        total += (*slot)[size / 2];
        usleep(3000);
    }
    for (int i = 0; i < SLOTS; i++)
        free(ring[i]);
    printf("%ld\n", total);
}
