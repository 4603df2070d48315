// The program that `rlit --check-devices` builds with HIP or CUDA. It starts the runtime, says what it sees, and then
// obeys one command on each line of its input. Every answer is one line that starts with "rlit-check".
//
//   (at the start)   devices COUNT PCI_ADDRESS
//   kernel           kernel VALUE, which is 42 if the device ran it
//   take BYTES       taken, or "failed" and the runtime's message
#if defined(__HIP__) || defined(__HIP_PLATFORM_AMD__) || defined(__HIP_PLATFORM_NVIDIA__)
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#endif

#include <stdio.h>
#include <string.h>

__global__ void store(int *value) { *value = 42; }

static bool works(GPU(Error_t) status) {
  if (status != GPU(Success))
    printf("rlit-check failed %s: %s\n", GPU(GetErrorName)(status), GPU(GetErrorString)(status));
  return status == GPU(Success);
}

static void run_kernel() {
  int *on_device = NULL, value = 0;
  void *arguments[] = {&on_device};
  if (works(GPU(Malloc)((void **)&on_device, sizeof value)) &&
      works(GPU(LaunchKernel)((const void *)store, dim3(1), dim3(1), arguments, 0, 0)) &&
      works(GPU(Memcpy)(&value, on_device, sizeof value, GPU(MemcpyDeviceToHost))))
    printf("rlit-check kernel %d\n", value);
}

static void take(size_t bytes) {
  void *block = NULL;
  // Some drivers count memory only once it has been written to. A block that is far too large is left untouched.
  const size_t most_written = (size_t)1 << 30;
  if (works(GPU(Malloc)(&block, bytes)) && works(GPU(Memset)(block, 1, bytes < most_written ? bytes : most_written)) &&
      works(GPU(DeviceSynchronize)()))
    printf("rlit-check taken\n");
}

int main() {
  int count = 0;
  char address[32] = "", line[64];
  if (!works(GPU(GetDeviceCount)(&count)) || !works(GPU(DeviceGetPCIBusId)(address, sizeof address, 0)))
    return 1;
  printf("rlit-check devices %d %s\n", count, address);
  for (unsigned long long bytes; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
    if (!strcmp(line, "kernel\n"))
      run_kernel();
    else if (sscanf(line, "take %llu", &bytes) == 1)
      take(bytes);
  }
  return 0;
}
