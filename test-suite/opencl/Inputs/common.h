// What the OpenCL tests share.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif
#include <stdio.h>
#include <stdlib.h>

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

#define MUST(call) must(call, __FILE__, __LINE__)

static inline void must(cl_int status, const char *file, int line) {
  if (status != CL_SUCCESS) {
    const char *name = status == CL_MEM_OBJECT_ALLOCATION_FAILURE ? " (out of memory)" : "";
    fprintf(stderr, "%s:%d: OpenCL status %d%s\n", file, line, status, name);
    exit(1);
  }
}

// %{run} leaves one platform visible, and names the leased device in it.
static inline void start(void) {
  cl_platform_id platform;
  cl_device_id devices[64];
  cl_int status;
  const char *leased = getenv("RLIT_OPENCL_DEVICE");
  MUST(clGetPlatformIDs(1, &platform, NULL));
  MUST(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 64, devices, NULL));
  device = devices[leased ? atoi(leased) : 0];
  context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  MUST(status);
  queue = clCreateCommandQueue(context, device, 0, &status);
  MUST(status);
}

// Prints the compiler's log and returns null if the source does not build.
static inline cl_program build(const char *source) {
  cl_int status;
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
  MUST(status);
  if (clBuildProgram(program, 1, &device, "", NULL, NULL) == CL_SUCCESS)
    return program;
  static char log[1 << 16];
  MUST(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL));
  printf("%s\n", log);
  return NULL;
}

// Runs the kernel `work` on a copy of `data`, its only argument, and copies the result back.
static inline void run(const char *source, void *data, size_t bytes, size_t items, size_t group) {
  cl_int status;
  cl_kernel kernel = clCreateKernel(build(source), "work", &status);
  MUST(status);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, data, &status);
  MUST(status);
  MUST(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  MUST(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL));
  MUST(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, data, 0, NULL, NULL));
}
