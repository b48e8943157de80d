#pragma once

#include "emit/kernel.h"

namespace fusewright {

// One thread does all the sweeps of one row, whose own subscripts `code` already knows.
void write_row_serially(CodeWriter& code, const KernelContext& context, const Sweeps& sweeps);

}  // namespace fusewright
