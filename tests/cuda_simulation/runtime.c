/* The part of the CUDA runtime that torch needs, for LD_PRELOAD. Device memory is host memory. */
#define _GNU_SOURCE
#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { DEVICES = 2, MOST_BLOCKS = 65536 };
static const size_t DEVICE_BYTES = 8ul << 30;

/* The runtime belongs to the first process that calls it, and not to that one's children. */

static pid_t owner;

bool simulation_is_forked(void) { return owner && owner != getpid(); }

static cudaError_t enter(void) {
  if (simulation_is_forked()) return cudaErrorInitializationError;
  owner = getpid();
  return cudaSuccess;
}

/* Devices */

static __thread int current_device;

cudaError_t cudaGetDeviceCount(int *count) {
  *count = DEVICES;
  return enter();
}

cudaError_t cudaGetDevice(int *device) {
  *device = current_device;
  return enter();
}

cudaError_t cudaSetDevice(int device) {
  if (device >= DEVICES) return cudaErrorInvalidDevice;
  current_device = device;
  return enter();
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
  *properties = (struct cudaDeviceProp){
      .name = "simulated",
      .major = 9,
      .totalGlobalMem = DEVICE_BYTES,
      .warpSize = 32,
      .multiProcessorCount = 8,
      .maxThreadsPerBlock = 1024,
      .maxThreadsPerMultiProcessor = 2048,
      .maxThreadsDim = {1024, 1024, 1024},
      .maxGridSize = {65535, 65535, 65535},
      .sharedMemPerBlock = 48 << 10,
  };
  return enter();
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
  *value = 0;
  return enter();
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer) {
  *can = 0;
  return enter();
}

cudaError_t cudaDriverGetVersion(int *version) {
  *version = 13000;
  return cudaSuccess;
}

static __thread cudaError_t last_error;

cudaError_t cudaPeekAtLastError(void) { return last_error; }

cudaError_t cudaGetLastError(void) {
  cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

/* Memory. Pinned memory is kept from a child too, as the driver keeps it. */

static struct block {
  char *start;
  size_t size;
  enum cudaMemoryType type;
} blocks[MOST_BLOCKS];
static int block_count;

static cudaError_t allocate(void **pointer, size_t size, enum cudaMemoryType type) {
  if (enter()) return cudaErrorInitializationError;
  if (size > DEVICE_BYTES || block_count == MOST_BLOCKS) return cudaErrorMemoryAllocation;
  size = size ? size : 1;
  *pointer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*pointer == MAP_FAILED) return cudaErrorMemoryAllocation;
  madvise(*pointer, size, MADV_DONTFORK);
  blocks[block_count++] = (struct block){*pointer, size, type};
  return cudaSuccess;
}

cudaError_t cudaMalloc(void **pointer, size_t size) {
  return allocate(pointer, size, cudaMemoryTypeDevice);
}

cudaError_t cudaHostAlloc(void **pointer, size_t size, unsigned flags) {
  return allocate(pointer, size, cudaMemoryTypeHost);
}

/* torch caches its blocks and seldom frees one, so they are simply left. */
cudaError_t cudaFree(void *pointer) { return enter(); }
cudaError_t cudaFreeHost(void *pointer) { return enter(); }

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
  *available = *total = DEVICE_BYTES;
  return enter();
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *pointer) {
  *attributes = (struct cudaPointerAttributes){.type = cudaMemoryTypeUnregistered};
  for (struct block *each = blocks; each < blocks + block_count; each++) {
    if ((size_t)((const char *)pointer - each->start) < each->size) attributes->type = each->type;
  }
  return enter();
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind) {
  if (enter()) return cudaErrorInitializationError;
  memmove(to, from, size);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy(to, from, size, kind);
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream) {
  if (enter()) return cudaErrorInitializationError;
  memset(to, value, size);
  return cudaSuccess;
}

/* Streams and events. All work is done when its call returns, so there is nothing to wait for. */

cudaError_t cudaDeviceSynchronize(void) { return enter(); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return enter(); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { return enter(); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return enter(); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return enter(); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return enter();
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return enter();
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
  *event = malloc(1);
  return enter();
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
  *stream = aligned_alloc(64, 64); /* torch keeps flags in a stream's low bits */
  return enter();
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  *least = 0;
  *greatest = -5;
  return enter();
}

/* Graphs are never captured. */

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
  *status = cudaStreamCaptureStatusNone;
  return enter();
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                     unsigned long long *id, cudaGraph_t *graph,
                                     const cudaGraphNode_t **dependencies,
                                     const cudaGraphEdgeData **edges, size_t *count) {
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
  return cudaSuccess;
}

/* A kernel can't run. cpu_kernels.py replaces those that it can, and the others fail. */

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return last_error = cudaErrorNotSupported;
}

int __cudaLaunchKernel(void) { return last_error = cudaErrorNotSupported; }
int __cudaPushCallConfiguration(void) { return 0; }
int __cudaPopCallConfiguration(void) { return 0; }

int __cudaGetKernel(void **handle, void *kernel) {
  *handle = kernel;
  return 0;
}
