#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct packet {
    size_t size;
    unsigned char *payload;
};

static struct packet *receive(int sequence) {
    struct packet *packet = malloc(sizeof *packet);
    packet->size = 9000;
    packet->payload = malloc(packet->size);
    memset(packet->payload, sequence, packet->size);
    return packet;
}

static int handle(int sequence) {
    struct packet *packet = receive(sequence);
    if (packet->payload[0] % 4 == 0)
        return -1;
    free(packet->payload);
    free(packet);
    return 0;
}

int main(void) {
    int dropped = 0;
    for (int sequence = 0; sequence < 3000; sequence++) {
        dropped += handle(sequence) < 0;
        nanosleep(&(struct timespec){0, 2000000}, NULL);
    }
    printf("%d packets dropped\n", dropped);
}
