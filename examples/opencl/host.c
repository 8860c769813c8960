// cc host.c -lOpenCL -o host && ./host slopes.spv
// Runs the module's kernel `run` on 0, 1/8, 2/8 and so on, and prints its second argument.
#define CL_TARGET_OPENCL_VERSION 210
#include <CL/cl.h>
#include <err.h>
#include <stdio.h>

enum { COUNT = 16 };
static cl_int status;
#define MUST(call) do { call; if (status) errx(1, "error %d from %s", status, #call); } while (0)

int main(int count, char **arguments) {
  static char module[1 << 22];
  FILE *file = count == 2 ? fopen(arguments[1], "rb") : NULL;
  if (!file)
    errx(1, "usage: host MODULE");
  size_t bytes = fread(module, 1, sizeof module, file), items = COUNT;

  cl_platform_id platform;
  cl_device_id device;
  cl_context context;
  cl_command_queue queue;
  cl_program program;
  cl_kernel kernel;
  MUST(status = clGetPlatformIDs(1, &platform, NULL));
  MUST(status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  MUST(context = clCreateContext(NULL, 1, &device, NULL, NULL, &status));
  MUST(queue = clCreateCommandQueueWithProperties(context, device, NULL, &status));
  MUST(program = clCreateProgramWithIL(context, module, bytes, &status));
  MUST(status = clBuildProgram(program, 1, &device, NULL, NULL, NULL));
  MUST(kernel = clCreateKernel(program, "run", &status));

  float numbers[2][COUNT] = {{0}};
  for (int i = 0; i < COUNT; i++)
    numbers[0][i] = i / 8.0f;
  cl_mem buffers[2];
  for (int i = 0; i < 2; i++) {
    MUST(buffers[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof numbers[i], numbers[i], &status));
    MUST(status = clSetKernelArg(kernel, i, sizeof buffers[i], &buffers[i]));
  }
  MUST(status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
  MUST(status = clEnqueueReadBuffer(queue, buffers[1], CL_TRUE, 0, sizeof numbers[1], numbers[1], 0, NULL, NULL));
  for (int i = 0; i < COUNT; i++)
    printf("%.7g\n", numbers[1][i]);
}
