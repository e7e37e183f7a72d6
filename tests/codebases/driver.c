/* A stand-in for libcuda and NVML with two GPUs. It logs each start, and starts a thread, as the real ones do. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int started;

static void *idle(void *unused) { for (;;) pause(); }

static int start(void) {
    pthread_t thread;
    FILE *log = fopen(getenv("DRIVER_LOG"), "a");
    fprintf(log, "%d\n", getpid());
    fclose(log);
    started = 1;
    return pthread_create(&thread, NULL, idle, NULL);
}

int cuInit(unsigned flags) { return start(); }
int cuDriverGetVersion(int *version) { *version = 13020; return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return started ? 0 : 3; }
int nvmlInit(void) { return start(); }
int nvmlInit_v2(void) { return start(); }
int nvmlDeviceGetCount_v2(int *count) { *count = 2; return started ? 0 : 1; }
