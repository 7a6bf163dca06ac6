#pragma once

#include "neurocensus/execution.hpp"

namespace neurocensus::kernels {

/// The kernels of one subject, compiled for `set`.
///
/// `Table` is a struct of function pointers with a member
/// `template <InstructionSet> static Table make();`. Its source file in this folder is compiled
/// once per instruction set, and ends with `template Table Table::make<compiled_set>();`.
template <class Table>
Table select([[maybe_unused]] InstructionSet set) {
#if defined(__x86_64__)
  if (set == InstructionSet::avx512) return Table::template make<InstructionSet::avx512>();
  if (set == InstructionSet::avx2) return Table::template make<InstructionSet::avx2>();
#endif
  return Table::template make<InstructionSet::baseline>();
}

}  // namespace neurocensus::kernels
