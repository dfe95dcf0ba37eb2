#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    FILE *orders = fdopen(3, "r");
    for (long n; fscanf(orders, "%ld", &n) == 1; dprintf(3, "0\n"))
        while (n--) {
            void *volatile block = malloc(100); /* the step */
            if (argc > 1) free(block);
        }
}
