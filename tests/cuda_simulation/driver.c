/* The few calls that torch makes straight to the driver. */
#include <stdbool.h>

bool simulation_is_forked(void); /* in runtime.c */

enum { SUCCESS = 0, NOT_INITIALIZED = 3 };

static int status(void) { return simulation_is_forked() ? NOT_INITIALIZED : SUCCESS; }

int cuInit(unsigned flags) { return status(); }

int cuDriverGetVersion(int *version) {
  *version = 13000;
  return SUCCESS;
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
  *flags = 0;
  *is_active = 1;
  return status();
}

int cuCtxGetCurrent(void **context) {
  static char the_only_context;
  *context = &the_only_context;
  return status();
}

int cuGetErrorString(int error, const char **text) {
  *text = "initialization error";
  return SUCCESS;
}
