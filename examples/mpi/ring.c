// Each rank finds its card in CTest's resource variables, and passes its number to the next rank.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

// The number that this rank would give to hipSetDevice or cudaSetDevice, or -1 if it has no card.
static int device_of(int rank) {
  char name[64];
  snprintf(name, sizeof name, "CTEST_RESOURCE_GROUP_%d_GPUS", rank);
  const char *value = getenv(name);
  int device;
  return value && sscanf(value, "id:%d", &device) == 1 ? device : -1;
}

int main(int argc, char **argv) {
  int rank, size, received;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  int device = device_of(rank);
  if (device < 0)
    printf("rank %d of %d has no card\n", rank, size);
  else
    printf("rank %d of %d uses device %d\n", rank, size, device);

  int next = (rank + 1) % size, previous = (rank + size - 1) % size;
  MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, &received, 1, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Finalize();
  return received != previous;
}
