/* The driver and NVML of a machine with one GPU, as far as frameworks ask before they compute. */
#include <stdio.h>

#define TEXT(call, text, ...) int call(__VA_ARGS__) { snprintf(name, size, text); return 0; }
#define GIVES(call, type, value) int call(type *out) { *out = value; return 0; }
#define SUCCEEDS(call) int call(void) { return 0; }

SUCCEEDS(cuInit)
GIVES(cuDriverGetVersion, int, 13000)
GIVES(cuDeviceGetCount, int, 1)
GIVES(cuDeviceGet, int, 0)
GIVES(cuDeviceTotalMem_v2, size_t, 1ul << 33)
TEXT(cuDeviceGetName, "Test GPU", char *name, int size)
TEXT(cuDeviceGetPCIBusId, "0000:01:00.0", char *name, int size)

int cuDeviceGetAttribute(int *value, int attribute) {
    enum { MAJOR = 75, MINOR = 76 };
    *value = attribute == MAJOR ? 8 : attribute == MINOR ? 6 : 32;
    return 0;
}

/* onnxruntime links to these. */
SUCCEEDS(cuCtxGetCurrent) SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxPopCurrent_v2) SUCCEEDS(cuDevicePrimaryCtxRetain) SUCCEEDS(cuMemGetInfo_v2)
SUCCEEDS(cuDevicePrimaryCtxRelease_v2) SUCCEEDS(cuTensorMapEncodeTiled)

/* TensorFlow prints the error of each call that is missing here. */
int cuGetErrorName(int error, const char **text) { *text = "STAND_IN"; return 0; }
int cuGetErrorString(int error, const char **text) { *text = "a stand-in"; return 0; }

SUCCEEDS(nvmlInit_v2)
SUCCEEDS(nvmlShutdown)
GIVES(nvmlDeviceGetCount_v2, unsigned, 1)
