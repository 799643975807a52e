#include "python/hooks.h"

struct py_hooks py_hooks;
