#include "runtime/host.h"

ax_host_hooks ax_host;
