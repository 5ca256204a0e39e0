/* Runs a target on each file that is named, where there is no libFuzzer to do so. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/fuzz/support/fuzz.h"

/* The block has the file's exact size, so that ASan sees a read past its end. */
static void replay(const char *path)
{
    FILE *file = fopen(path, "rb");
    struct stat info;

    fprintf(stderr, "Running: %s\n", path);
    REQUIRE(file != NULL && fstat(fileno(file), &info) == 0);

    size_t size = (size_t)info.st_size;
    uint8_t *data = xmalloc(size);
    REQUIRE(fread(data, 1, size, file) == size);
    fclose(file);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: %s FILE...\n", argv[0]);
        return 2;
    }
    LLVMFuzzerInitialize(&argc, &argv);
    for (int i = 1; i < argc; i++)
        replay(argv[i]);
    return 0;
}
