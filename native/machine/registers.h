#pragma once

#include "machine/lives.h"

/* Adds to `chosen` the orders as an emitter takes them: with the CPU's registers, and the loads and stores for those.
 */
bool ax_choose_registers(const ax_survey *survey, const ax_emitter *emitter, ax_buffer *chosen);
