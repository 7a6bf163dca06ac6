#pragma once

#include <cstdint>
#include <vector>

#include "kernels/dispatch.hpp"
#include "runtime/random.hpp"

namespace neurocensus::testing {

/// Calls `check(kernels, size, random)` on every instruction set, for sizes about each vector's and
/// each run's length.
template <class Table, class Check>
void for_all_cases(const Check& check) {
  for (const InstructionSet set : supported_instruction_sets()) {
    for (std::int64_t size = 0; size < 700; size += size < 40 ? 1 : 108) {
      Random random(0, size);
      check(kernels::select<Table>(set), size, random);
    }
  }
}

inline std::vector<float> uniform(Random& random, std::int64_t size, double low, double high) {
  std::vector<float> values(size);
  for (float& value : values) value = static_cast<float>(low + (high - low) * random.uniform());
  return values;
}

inline std::vector<std::int32_t> below(Random& random, std::int64_t size, std::int32_t limit) {
  std::vector<std::int32_t> values(size);
  for (std::int32_t& value : values) value = static_cast<std::int32_t>(random.below(limit));
  return values;
}

}  // namespace neurocensus::testing
